// A contraction runs on integer dot products if both its operands are stored in bytes or less. The
// weights already are. This gives the other operand a tensor of I8, which fusion leaves in place.
#include "compiler/ir/core/dequantization.h"
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"

namespace vkc {
namespace {

constexpr int32_t kLargestLevel = 127;
/// Keeps a row of zeros from being divided by zero, and makes set_precision leave scales in fp32.
constexpr double kLeastScale = 0x1p-100;

bool isQuantizedWeight(const Expr& operand) {
  const std::optional<Dequantization> parts = matchDequantization(throughMaps(operand));
  if (!parts) return false;
  const Expr integers = throughViews(parts->integers);
  return integers->source->primitive == Primitive::Constant && loadsNarrowIntegers(integers);
}

/// Whether `value` is `to_int(min(max(x, low), high))`, with both bounds in the range of I8.
bool isClampedToByte(Expr value) {
  for (ExprKind kind : {ExprKind::ToInt, ExprKind::Min, ExprKind::Max}) {
    if (value->kind != kind) return false;
    if (kind != ExprKind::ToInt) {
      const Expr& bound = value->operands[1];
      if (bound->kind != ExprKind::Literal || !(bound->value >= INT8_MIN) ||
          bound->value > INT8_MAX) {
        return false;
      }
    }
    value = Expr(value->operands[0]);
  }
  return true;
}

/// If the graph itself rounds `operand` to 8 bits, as torchao's does: the same value, read from I8.
Expr narrowRounded(Function& function, const Expr& operand) {
  const Expr value = throughMaps(operand);
  const std::optional<Dequantization> parts = matchDequantization(value);
  if (!parts) return {};
  const Expr integers = throughViews(parts->integers);
  const Node& wide = *integers->source;
  if (wide.primitive != Primitive::Map || !isClampedToByte(wide.result)) return {};
  Node* narrow = function.add(wide);
  narrow->dtype = DType::I8;
  return rewrite(value, [&](const Expr& expr) {
    return sameExpr(expr, parts->integers) ? load(narrow, integers->indices, integers->operands)
                                           : Expr();
  });
}

/// Rounds each row of `operand`, which `node` sums along `depth`, with a scale of its own.
void roundRows(Function& function, Node& node, Expr& operand, unsigned depth) {
  // The new tensors have the axes that the operand varies with, and the depth last.
  const Subspace rows(node.iterationSpace(), operand->axes | uint64_t{1} << depth);
  const Expr element = reindex(operand, rows.point);

  Node* scales = function.add(makeNode(Primitive::Reduce, ScalarType::Float,
                                       ArrayRef(rows.shape).drop_back().vec(), {rows.shape.back()},
                                       {apply(ExprKind::Abs, {element})}));
  scales->combiner = Combiner::Max;
  scales->result = apply(ExprKind::Max, {scales->result * floatLiteral(1.0 / kLargestLevel),
                                         floatLiteral(kLeastScale)});

  // A row with a NaN or an infinity has such a scale too, and so gives NaN.
  Expr level = convert(apply(ExprKind::Round, {element / loadInPlace(scales)}), ScalarType::Int);
  level = apply(ExprKind::Max, {level, intLiteral(-kLargestLevel)});
  Node* levels =
      function.add(makeMap(rows.shape, apply(ExprKind::Min, {level, intLiteral(kLargestLevel)})));
  levels->dtype = DType::I8;
  scales->origins = levels->origins = node.origins;

  const Expr scale = load(scales, ArrayRef(rows.element).drop_back().vec());
  node.result = withAccumulator(node.result, accumulator(ScalarType::Float) * scale);
  operand = convert(load(levels, rows.element), ScalarType::Float);
}

/// True if it changed `node`.
bool quantizeOperand(Function& function, Node& node, const PassOptions& options) {
  const std::vector<unsigned> inner = innerAxes(node);
  const bool weightIsFirst = isQuantizedWeight(node.operands[0]);
  if (inner.size() != 1 || mod(elementCount(node.inner), 4) != 0 ||
      weightIsFirst == isQuantizedWeight(node.operands[1])) {
    return false;
  }
  Expr& operand = node.operands[weightIsFirst ? 1 : 0];
  if (Expr narrowed = narrowRounded(function, operand)) {
    operand = narrowed;
    return true;
  }
  if (options.quantization != Quantization::Dq8Q4 || comesFrom(node, options.keepFp32))
    return false;
  roundRows(function, node, operand, inner[0]);
  return true;
}

}  // namespace

Error quantizeActivations(Module& module, const PassOptions& options) {
  if (!options.target.features.integerDotProduct) return Error::success();
  bool changed = false;
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      if (node->primitive == Primitive::Contract)
        changed |= quantizeOperand(function, *node, options);
    }
  }
  if (!changed) return Error::success();
  for (Function& function : module.functions) function.sortNodes();
  // Layers that read one tensor share its rounding.
  if (Error error = mergeDuplicates(module, options)) return error;
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
