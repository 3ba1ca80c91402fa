#include "compiler/ir/core/node.h"

#include "compiler/ir/core/rewrite.h"
#include "compiler/support/error.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

Shape Node::iterationSpace() const {
  Shape space = shape;
  llvm::append_range(space, inner);
  return space;
}

ScalarType Node::accumulatorType() const {
  bool findsPosition = primitive == Primitive::Reduce &&
                       (combiner == Combiner::ArgMax || combiner == Combiner::ArgMin);
  if (findsPosition || primitive == Primitive::Sort || primitive == Primitive::Choose) {
    return ScalarType::Int;
  }
  return operands.empty() ? scalarTypeOf(dtype) : operands.front()->type;
}

std::vector<Node*> Node::inputs() const {
  std::vector<Node*> sources;
  auto collect = [&](const Expr& expr) {
    if (expr->source && !llvm::is_contained(sources, expr->source)) sources.push_back(expr->source);
  };
  for (const Expr& operand : operands) walk(operand, collect);
  if (result) walk(result, collect);
  return sources;
}

std::vector<Expr> Node::loads() const {
  std::vector<Expr> all;
  auto collect = [&](const Expr& root) {
    for (const Expr& found : loadsOf(root)) {
      if (llvm::none_of(all, [&](const Expr& seen) { return sameExpr(seen, found); })) {
        all.push_back(found);
      }
    }
  };
  llvm::for_each(operands, collect);
  if (result) collect(result);
  return all;
}

void Node::updateExprs(llvm::function_ref<Expr(const Expr&)> change) {
  for (Expr& operand : operands) operand = change(operand);
  if (result) result = change(result);
}

void Node::becomeMap(Expr value) {
  Node map = makeMap(std::move(shape), std::move(value));
  map.dtype = dtype;
  map.origins = std::move(origins);
  map.evidence = {evidence.values, evidence.hazard};
  map.id = id;
  *this = std::move(map);
}

llvm::StringRef nameOf(Primitive primitive) {
  static constexpr const char* kNames[] = {"input",    "state",  "constant",  "map",       "reduce",
                                           "contract", "dots",   "normalize", "attention", "scan",
                                           "sort",     "choose", "scatter"};
  return kNames[static_cast<size_t>(primitive)];
}

llvm::StringRef nameOf(Combiner combiner) {
  static constexpr const char* kNames[] = {"sum", "product", "max", "min", "argmax", "argmin"};
  return kNames[static_cast<size_t>(combiner)];
}

llvm::StringRef nameOf(Normalizer normalizer) {
  static constexpr const char* kNames[] = {"softmax", "log_softmax", "standardize", "rms"};
  return kNames[static_cast<size_t>(normalizer)];
}

std::string describe(const Node& node) {
  if (node.origins.empty()) return concat("node ", node.id);
  const Origin& origin = *node.origins.back();
  std::string details = origin.op;
  if (!origin.modulePath.empty()) details += (details.empty() ? "in " : " in ") + origin.modulePath;
  if (!origin.sourceLine.empty()) details += (details.empty() ? "" : ", ") + origin.sourceLine;
  return concat('\'', origin.name, '\'', details.empty() ? "" : " (" + details + ')');
}

DType dtypeOf(ScalarType type) {
  if (type == ScalarType::Bool) return DType::Bool;
  return type == ScalarType::Int ? DType::I32 : DType::F32;
}

Node makeConstant(Tensor data) {
  Node node{.primitive = Primitive::Constant, .dtype = data.dtype()};
  node.shape.assign(data.shape().begin(), data.shape().end());
  node.data = std::move(data);
  return node;
}

Node makeMap(Shape shape, Expr value) {
  const DType dtype = dtypeOf(value->type);
  return {.primitive = Primitive::Map,
          .dtype = dtype,
          .shape = std::move(shape),
          .result = std::move(value)};
}

Node makeNode(Primitive primitive, ScalarType type, Shape shape, Shape inner,
              std::vector<Expr> operands) {
  return {.primitive = primitive,
          .dtype = dtypeOf(type),
          .shape = std::move(shape),
          .inner = std::move(inner),
          .operands = std::move(operands),
          .result = accumulator(type)};
}

Expr loadInPlace(Node* node) { return load(node, coordinatesOf(node->shape)); }

}  // namespace vkc
