// Runs a whole function on the CPU, with the checks that the runtime makes.
#include "compiler/ir/evaluator/evaluate.h"

#include <limits>

#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

Shape shapeOf(const Tensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

int64_t valueAt(const IntExpr& expr, ArrayRef<int64_t> symbols) {
  return expr.evaluate([&](const Atom& symbol) { return symbols[symbol.id]; });
}

Error wrongShape(const Port& port, const Tensor& input) {
  return fail("input '", port.name, "' has the shape ", shapeOf(input), ", but must have ",
              port.node->shape);
}

Error checkInput(const Port& port, const Tensor& input) {
  if (scalarTypeOf(input.dtype()) != scalarTypeOf(port.dtype)) {
    return fail("input '", port.name, "' is ", nameOf(input.dtype()), ", but must be ",
                nameOf(port.dtype));
  }
  if (input.shape().size() != port.node->rank()) return wrongShape(port, input);
  for (int64_t i = 0; input.dtype() == DType::I64 && i < input.elementCount(); ++i) {
    using Int = std::numeric_limits<int32_t>;
    if (input.get(i) < Int::min() || input.get(i) > Int::max()) {
      return fail("element ", i, " of input '", port.name, "' does not fit in 32 bits");
    }
  }
  return Error::success();
}

/// For each id, the id of the last node to need its value; past the end for a root.
std::vector<size_t> lastUses(const Function& function) {
  std::vector<size_t> last(function.nodes().size());
  for (const Node* node : function.nodes()) {
    for (const Node* input : node->inputs()) last[input->id] = node->id;
  }
  for (const Port& output : function.outputs) last[output.node->id] = last.size();
  for (const Check& check : function.checks) last[check.fault->id] = last.size();
  for (const StateUpdate& update : function.stateUpdates) last[update.value->id] = last.size();
  return last;
}

}  // namespace

Expected<std::vector<int64_t>> bindSymbols(const Function& function, ArrayRef<Tensor> inputs) {
  if (inputs.size() != function.inputs.size()) {
    return fail("method '", function.name, "' takes ", function.inputs.size(), " inputs, not ",
                inputs.size());
  }
  for (auto [port, input] : llvm::zip(function.inputs, inputs)) {
    if (Error error = checkInput(port, input)) return error;
  }
  std::vector<int64_t> values;
  for (const Symbol& symbol : function.symbols) {
    const Tensor& input = inputs[symbol.input];
    const Port& port = function.inputs[symbol.input];
    if (symbol.fromData && symbol.position >= input.elementCount()) return wrongShape(port, input);
    int64_t value = symbol.fromData
                        ? static_cast<int64_t>(input.get(symbol.position))
                        : (input.shape()[symbol.position] - symbol.offset) / symbol.scale;
    if (value < symbol.range.min || value > symbol.range.max) {
      return fail("input '", port.name, "' makes ", symbol.name, " ", value,
                  ", which is outside its bounds [", symbol.range.min, ", ", symbol.range.max, "]");
    }
    values.push_back(value);
  }
  for (auto [port, input] : llvm::zip(function.inputs, inputs)) {
    for (auto [extent, given] : llvm::zip(port.node->shape, input.shape())) {
      if (valueAt(extent, values) != given) return wrongShape(port, input);
    }
  }
  for (const Condition& condition : function.conditions) {
    if (valueAt(condition.value, values) < 0) return fail(condition.message);
  }
  return values;
}

Tensor withType(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor converted(dtype, tensor.shape().vec());
  for (int64_t i = 0; i < tensor.elementCount(); ++i) {
    if (scalarTypeOf(tensor.dtype()) == ScalarType::Int && scalarTypeOf(dtype) == ScalarType::Int) {
      converted.setInteger(i, tensor.getInteger(i));
    } else {
      converted.set(i, tensor.get(i));
    }
  }
  return converted;
}

std::vector<Tensor> initialStates(const Module& module) {
  std::vector<Tensor> states;
  states.reserve(module.states.size());
  for (const State& state : module.states) {
    states.push_back(state.initial ? withType(state.initial, state.dtype)
                                   : Tensor(state.dtype, maxExtents(state.shape)));
  }
  return states;
}

Expected<std::vector<Tensor>> evaluateFunction(
    const Function& function, ArrayRef<Tensor> inputs, std::vector<Tensor>& states,
    llvm::function_ref<void(const Node&, const Tensor&)> observe) {
  Expected<std::vector<int64_t>> symbols = bindSymbols(function, inputs);
  if (!symbols) return symbols.takeError();

  std::vector<size_t> lastUse = lastUses(function);
  std::vector<Tensor> values(function.nodes().size());
  auto valueOf = [&](const Node& node) {
    if (node.primitive == Primitive::Input) return inputs[node.index];
    return node.primitive == Primitive::State ? states[node.index] : values[node.id];
  };
  for (const Node* node : function.nodes()) {
    values[node->id] = evaluateNode(*node, valueOf, *symbols);
    if (observe) observe(*node, values[node->id]);
    for (const Node* input : node->inputs()) {
      if (lastUse[input->id] == node->id) values[input->id] = {};
    }
  }

  for (const Check& check : function.checks) {
    if (values[check.fault->id].get(0) != 0) return fail(check.message);
  }
  for (const StateUpdate& update : function.stateUpdates) {
    states[update.state] = withType(values[update.value->id], states[update.state].dtype());
  }
  std::vector<Tensor> outputs;
  outputs.reserve(function.outputs.size());
  for (const Port& output : function.outputs) {
    outputs.push_back(withType(values[output.node->id], output.dtype));
  }
  return outputs;
}

}  // namespace vkc
