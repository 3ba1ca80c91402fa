// Runs a whole function on the CPU, with the checks that the runtime makes.
#include "compiler/ir/evaluator/evaluate.h"

#include <limits>

#include "compiler/ir/core/stages.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

Shape shapeOf(const Tensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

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

/// A constant that is stored as halves still has the data that it was given.
Node widened(Node node) {
  if (node.dtype == DType::F16) node.dtype = node.data ? node.data.dtype() : DType::F32;
  return node;
}

/// One run of a function.
class Run {
 public:
  using Observer = llvm::function_ref<void(const Node&, const Tensor&)>;

  Run(const Function& function, ArrayRef<Tensor> inputs, std::vector<Tensor>& states,
      Observer observe, Halves halves)
      : function_(function),
        inputs_(inputs),
        states_(states),
        observe_(observe),
        halves_(halves),
        values_(function.nodes().size()) {}

  Expected<std::vector<Tensor>> finish() {
    if (Error error = bindSymbols(function_, inputs_).moveInto(symbols_)) return error;
    if (Error error = planStages(function_).moveInto(plan_)) return error;
    orderNodes();
    if (Error error = runStages({0, plan_.count}, kNoLoop)) return error;
    update(kNoLoop, /*beforeLoop=*/false);
    std::vector<Tensor> outputs;
    outputs.reserve(function_.outputs.size());
    for (const Port& port : function_.outputs) outputs.push_back(storedAs(*port.node, port.dtype));
    return outputs;
  }

 private:
  void orderNodes() {
    nodesOf_.resize(plan_.count);
    for (const Node* node : function_.nodes()) nodesOf_[plan_.stageOf[node->id]].push_back(node);
    const std::vector<int> loopOf = findLoops(function_);
    lastUser_.resize(values_.size());
    for (const std::vector<const Node*>& stage : nodesOf_) {
      for (const Node* node : stage) {
        for (const Node* input : node->inputs()) {
          lastUser_[input->id] = loopOf[input->id] == loopOf[node->id] ? node : nullptr;
        }
      }
    }
    for (const Node* root : function_.roots()) lastUser_[root->id] = nullptr;
  }

  Error runStages(StageRange stages, int loop) {
    for (unsigned stage = stages.first; stage < stages.end; ++stage) {
      if (Error error = runStage(stage)) return error;
      for (int inner = loop + 1; inner < std::ssize(function_.loops); ++inner) {
        if (plan_.stagesOf[inner].first != stage + 1) continue;
        if (Error error = runLoop(inner)) return error;
        stage = plan_.stagesOf[inner].end - 1;
        break;
      }
    }
    return Error::success();
  }

  Error runLoop(int id) {
    const Loop& loop = function_.loops[id];
    update(id, /*beforeLoop=*/true);
    for (int64_t trip = 0, trips = valueAt(loop.trips, symbols_); trip < trips; ++trip) {
      if (trips > loop.limit) {
        return fail("a loop passes its limit of ", loop.limit, " trips (", loop.source, ")");
      }
      if (Error error = runStages(plan_.stagesOf[id], id)) return error;
      update(id, /*beforeLoop=*/false);
      if (loop.again) trips += symbols_[*loop.again];
    }
    return Error::success();
  }

  Error runStage(unsigned stage) {
    const auto valueOf = [&](const Node& node) {
      if (node.primitive == Primitive::Input) return inputs_[node.index];
      return node.primitive == Primitive::State ? states_[node.index] : values_[node.id];
    };
    for (const Node* node : nodesOf_[stage]) {
      values_[node->id] = halves_ == Halves::Widened
                              ? evaluateNode(widened(*node), valueOf, symbols_)
                              : evaluateNode(*node, valueOf, symbols_);
      if (observe_) observe_(*node, values_[node->id]);
      for (const Node* input : node->inputs()) {
        if (lastUser_[input->id] == node) values_[input->id] = {};
      }
    }
    for (const Check& check : function_.checks) {
      if (plan_.stageOf[check.fault->id] == stage && values_[check.fault->id].get(0) != 0) {
        return fail(check.message);
      }
    }
    return readSymbols(stage);
  }

  Error readSymbols(unsigned stage) {
    for (auto [symbol, value] : llvm::zip(function_.symbols, symbols_)) {
      if (symbol.value == nullptr || plan_.stageOf[symbol.value->id] != stage) continue;
      value = values_[symbol.value->id].getInteger(0);
      if (value >= symbol.range.min && value <= symbol.range.max) continue;
      return fail("the size from ", symbol.source, " is ", value, ", outside its bounds of ",
                  symbol.range.min, " to ", symbol.range.max);
    }
    for (const Condition& condition : function_.conditions) {
      std::optional<unsigned> knownAfter;
      for (const unsigned id : symbolsOf(condition.value)) {
        const Node* value = function_.symbols[id].value;
        if (value != nullptr)
          knownAfter = std::max(knownAfter.value_or(0), plan_.stageOf[value->id]);
      }
      if (knownAfter == stage && valueAt(condition.value, symbols_) < 0) {
        return fail(condition.message);
      }
    }
    return Error::success();
  }

  void update(int loop, bool beforeLoop) {
    for (const StateUpdate& each : function_.stateUpdates) {
      if (each.loop != loop || each.beforeLoop != beforeLoop) continue;
      states_[each.state] = storedAs(*each.value, states_[each.state].dtype());
    }
  }

  Tensor storedAs(const Node& node, DType dtype) const {
    return halves_ == Halves::Widened ? values_[node.id] : withType(values_[node.id], dtype);
  }

  const Function& function_;
  ArrayRef<Tensor> inputs_;
  std::vector<Tensor>& states_;
  Observer observe_;
  Halves halves_;
  StagePlan plan_;
  std::vector<std::vector<const Node*>> nodesOf_;
  std::vector<int64_t> symbols_;
  // For each id. A value is freed after its last user, unless it is a root or a loop reads it.
  std::vector<Tensor> values_;
  std::vector<const Node*> lastUser_;
};

}  // namespace

int64_t valueAt(const IntExpr& expr, ArrayRef<int64_t> symbols) {
  return expr.evaluate([&](const Atom& symbol) { return symbols[symbol.id]; });
}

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
    if (symbol.value != nullptr) {
      values.push_back(symbol.range.min);
      continue;
    }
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
  const auto isComputed = [&](unsigned id) { return function.symbols[id].value != nullptr; };
  for (const Condition& condition : function.conditions) {
    if (llvm::any_of(symbolsOf(condition.value), isComputed)) continue;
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
    llvm::function_ref<void(const Node&, const Tensor&)> observe, Halves halves) {
  return Run(function, inputs, states, observe, halves).finish();
}

}  // namespace vkc
