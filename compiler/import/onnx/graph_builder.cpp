#include "compiler/import/onnx/graph_builder.h"

#include "compiler/import/onnx/known_values.h"
#include "compiler/import/operator_name.h"
#include "compiler/import/stepwise_lowering.h"
#include "compiler/ir/evaluator/evaluate.h"

namespace vkc::onnx {
namespace {

/// The longest tensor that may be a shape, or the pads of one.
constexpr double kMaxSimplified = 64;

void markUsed(const aten::Argument& argument, std::vector<bool>& isUsed) {
  if (argument.kind == aten::Argument::Value) isUsed[argument.integer] = true;
  for (const aten::Argument& item : argument.items) markUsed(item, isUsed);
}

}  // namespace

unsigned Value::axis(int64_t given) const {
  refuseUnless(given >= -rank() && given < rank(), "a tensor of shape ", shape(), " has no axis ",
               given);
  return given < 0 ? given + rank() : given;
}

Value Value::call(StringRef op, Operands others) const { return call(op, others, dtype()); }

Value Value::call(StringRef op, Operands others, DType dtype) const {
  std::vector<Operand> operands = {Operand(*this)};
  operands.insert(operands.end(), others);
  return builder->call(op, operands, dtype);
}

Operand::Operand(const Value& value) {
  refuseUnless(!value.sequence, "it is given a sequence where it needs a tensor");
  if (value) argument = {aten::Argument::Value, value.id};
}

Operand::Operand(const Values& values) : argument{aten::Argument::List} {
  for (const Value& value : values) argument.items.push_back(Operand(value).argument);
}

GraphBuilder::GraphBuilder(aten::Graph& graph)
    : graph_(graph),
      method_(graph.methods.emplace_back()),
      lowering_(std::make_unique<lowering::StepwiseLowering>(graph, method_)),
      known_(std::make_unique<KnownValues>(lowering_->builder())) {
  method_.name = "forward";
}

GraphBuilder::~GraphBuilder() = default;

aten::ValueId GraphBuilder::append(aten::Value value) {
  if (value.name.empty()) value.name = origin_.name;
  method_.values.push_back(std::move(value));
  return method_.values.size() - 1;
}

Value GraphBuilder::add(aten::Value value) {
  const aten::ValueId id = append(std::move(value));
  return {this, id, lowering_->resolve(id).tensor};
}

Value GraphBuilder::addInput(StringRef name, DType dtype, Shape shape) {
  const aten::ValueId id = append({.name = name.str(), .dtype = dtype, .shape = std::move(shape)});
  method_.inputs.push_back({name.str(), id});
  lowering_->addInput(method_.inputs.back());
  return {this, id, lowering_->resolve(id).tensor};
}

void GraphBuilder::finish() {
  std::vector<bool> isUsed(method_.values.size());
  for (const aten::Port& output : method_.outputs) isUsed[output.value] = true;
  for (const aten::StateUpdate& update : method_.stateUpdates) isUsed[update.value] = true;
  std::vector<aten::Call> kept;
  for (size_t i = method_.calls.size(); i-- > 0;) {
    aten::Call& call = method_.calls[i];
    const auto used = [&](aten::ValueId id) -> bool { return isUsed[id]; };
    if (!hasEffect_[i] && !call.results.empty() && llvm::none_of(call.results, used)) continue;
    for (const aten::Argument& argument : call.arguments) markUsed(argument, isUsed);
    kept.push_back(std::move(call));
  }
  method_.calls.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

aten::Argument GraphBuilder::argumentOf(const Operand& operand) {
  aten::Argument argument = operand.argument;
  for (const IntExpr& size : operand.sizes) {
    argument.items.push_back(
        size.isConstant() ? aten::Argument{aten::Argument::Int, size.offset()}
                          : aten::Argument{aten::Argument::Value, append({.formula = size})});
  }
  return argument.kind == aten::Argument::List || operand.sizes.empty() ? argument
                                                                        : argument.items[0];
}

std::vector<lowering::Item> GraphBuilder::emit(StringRef op, ArrayRef<Operand> operands,
                                               ArrayRef<aten::Value> results) {
  aten::Call call{origin_};
  call.origin.op = lowering::fullName(op);
  for (const Operand& operand : operands) call.arguments.push_back(argumentOf(operand));
  for (const aten::Value& result : results) call.results.push_back(append(result));

  const Function& function = lowering_->builder().function();
  const size_t facts = function.symbols.size() + function.conditions.size();
  const size_t checks = function.checks.size();
  lowering_->lower(call);
  // The call may be folded away, and its checks with it.
  for (const Check& check : llvm::drop_begin(function.checks, checks)) {
    const Tensor fault = known_->constant(*check.fault);
    refuseUnless(!fault || fault.get(0) == 0, check.message);
  }
  std::vector<lowering::Item> items;
  for (const aten::ValueId id : call.results) items.push_back(lowering_->resolve(id));
  const bool opens = op == "control.if" || op == "control.else" || op == "control.loop";
  const bool closes = op == "control.else" || op == "control.end_if" || op == "control.end_loop";
  if (closes) known_->leaveRegion();
  if (opens) known_->enterRegion();
  hasEffect_.push_back(opens || closes ||
                       function.symbols.size() + function.conditions.size() != facts);
  method_.calls.push_back(std::move(call));
  return items;
}

Values GraphBuilder::callForMany(StringRef op, ArrayRef<Operand> operands, ArrayRef<DType> dtypes,
                                 std::optional<Range> bounds) {
  std::vector<aten::Value> results;
  for (const DType dtype : dtypes) results.push_back({.dtype = dtype, .bounds = bounds});
  Values values;
  for (const lowering::Item& item : emit(op, operands, results)) {
    values.push_back({this, method_.calls.back().results[values.size()], item.tensor});
  }
  return values;
}

Value GraphBuilder::call(StringRef op, ArrayRef<Operand> operands, DType dtype) {
  return callForMany(op, operands, dtype)[0];
}

Value GraphBuilder::callForComplex(StringRef op, ArrayRef<Operand> operands, DType partType) {
  const lowering::Item item =
      emit(op, operands, aten::Value{.dtype = partType, .isComplex = true})[0];
  return {this, method_.calls.back().results[0], item.tensor};
}

Value GraphBuilder::constant(const Tensor& data) {
  return add({.dtype = data.dtype(),
              .shape = Shape(data.shape().begin(), data.shape().end()),
              .constant = data});
}

Value GraphBuilder::full(const Shape& shape, const Operand& value, DType dtype) {
  return call("aten.full", {shape, value}, dtype);
}

Value GraphBuilder::arange(const IntExpr& count, DType dtype) {
  return call("prims.iota", {count, 0, 1}, dtype);
}

Value GraphBuilder::vectorOf(const Shape& elements, DType dtype) {
  if (isStatic(elements)) {
    Tensor data(dtype, {std::ssize(elements)});
    for (int64_t i = 0; i < std::ssize(elements); ++i) data.setInteger(i, elements[i].offset());
    return constant(data);
  }
  Values parts;
  for (const IntExpr& element : elements) parts.push_back(full({1}, element, dtype));
  return parts.size() == 1 ? parts[0] : call("aten.cat", {parts, 0}, dtype);
}

void GraphBuilder::require(const IntExpr& margin, const std::string& message) {
  refuseUnless(margin.max() >= 0, message);
  if (lowering_->builder().knownAtMost(0, margin)) return;
  emit("sym.ge", {margin, 0}, aten::Value());
  Operand holds = std::nullopt;
  holds.argument = {aten::Argument::Value, method_.calls.back().results[0]};
  emit("aten._assert_scalar", {holds, StringRef(message)}, {});
}

void GraphBuilder::requireEqual(const IntExpr& a, const IntExpr& b, const std::string& message) {
  require(a - b, message);
  require(b - a, message);
}

Tensor GraphBuilder::constantOf(const Value& x) {
  const Tensor data = known_->constant(*x.lowered.node);
  return data ? withType(data, x.dtype()) : data;
}

std::optional<IntExpr> GraphBuilder::elementOf(const Value& x, int64_t position) {
  return known_->element(*x.lowered.node, position);
}

std::optional<IntExpr> GraphBuilder::commonElementOf(const Value& x) {
  const std::optional<IntExpr> formula = formulaOf(x);
  return formula && formula->axes() == 0 ? formula : std::nullopt;
}

std::optional<IntExpr> GraphBuilder::formulaOf(const Value& x) {
  return known_->formula(*x.lowered.node);
}

std::optional<Range> GraphBuilder::boundsOf(const Value& x) {
  return known_->boundsOf(*x.lowered.node);
}

IntExpr GraphBuilder::sizeFromData(const Value& x, int64_t position, StringRef name, Range bounds) {
  const Value element = x.call("aten.view", {Shape{-1}}).call("aten.select.int", {0, position});
  const aten::Value result{.name = name.str(), .bounds = bounds};
  const std::optional<lowering::Number> item =
      emit("aten._local_scalar_dense", Operand(element), result)[0].number;
  refuseUnless(item && item->symbolic, "the size '", name, "' depends on computed data");
  IntExpr size = bounds.min == bounds.max ? bounds.min : *item->symbolic;
  known_->learn(*x.lowered.node, position, size);
  return size;
}

Value GraphBuilder::simplified(const Value& x) {
  if (x.builder == nullptr || x.storedType != nullptr || x.dtype() == DType::I4 ||
      !x.lowered.node->isComputed() || !isStatic(x.shape()) ||
      pointsOf(x.shape()) > kMaxSimplified) {
    return x;
  }
  if (const Tensor data = constantOf(x)) return constant(data);
  if (x.dtype() != DType::I64 && x.dtype() != DType::I32 && x.dtype() != DType::Bool) return x;
  Shape elements;
  for (int64_t i = 0; i < elementCount(x.shape()).offset(); ++i) {
    const std::optional<IntExpr> element = elementOf(x, i);
    if (!element || (x.dtype() == DType::I32 && !lowering::fitsInt(element->range()))) return x;
    elements.push_back(*element);
  }
  const Value flat = vectorOf(elements, x.dtype());
  if (x.rank() == 1) return flat;
  if (isStatic(elements)) return constant(reshaped(constantOf(flat), maxExtents(x.shape())));
  return flat.call("aten.view", {x.shape()});
}

}  // namespace vkc::onnx
