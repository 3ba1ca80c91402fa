// Each node is first computed on the CPU from the inputs that it had on the GPU, so that a fault is
// laid at the node that made it, however deep. Only then is error that builds up looked for.
#include "compiler/diagnose/departure.h"

#include <cmath>

#include "compiler/diagnose/deviation.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/stages.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/views.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Relative L2 errors.
constexpr double kFullTolerance = 1e-4;
constexpr double kHalfTolerance = 1e-2;
/// Once one activation has been rounded to the other byte, those of later layers round afresh.
constexpr double kByteTolerance = 1e-1;
/// A tensor smaller than this is mostly rounding, and its error is taken against this instead.
constexpr double kLeastScale = 1e-3;

bool roundsToHalf(const Node& node) {
  bool found = node.dtype == DType::F16;
  auto visit = [&](const Expr& expr) {
    found |= expr->kind == ExprKind::RoundToF16 || expr->kind == ExprKind::RoundToBF16 ||
             (expr->source != nullptr && expr->source->dtype == DType::F16);
  };
  for (const Expr& operand : node.operands) walk(operand, visit);
  if (node.result) walk(node.result, visit);
  return found;
}

/// What else the node's one dispatch computes, as a line of its own.
std::string fusedWork(const Node& node) {
  constexpr size_t kMostListed = 8;
  if (node.origins.size() < 2) return "";
  std::string text = "\nFused into it:";
  for (const Origin* origin : ArrayRef(node.origins).drop_back().take_back(kMostListed)) {
    text += concat("\n  ", describe(Node{.origins = {origin}}));
  }
  return text;
}

/// A value that is all but halfway between two integers may be rounded to either.
void acceptNeighbours(Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return;
  for (int64_t i = 0; i < expected.elementCount(); ++i) {
    if (std::abs(expected.get(i) - actual.get(i)) == 1) expected.set(i, actual.get(i));
  }
}

Error checkNode(const Node& node, const Tensor& actual,
                llvm::function_ref<Tensor(const Node&)> valueOf, ArrayRef<int64_t> symbols) {
  Node widened = node;
  if (node.dtype == DType::F16) widened.dtype = DType::F32;
  Tensor expected = evaluateNode(widened, valueOf, symbols);
  if (node.computesBytes()) acceptNeighbours(expected, actual);
  const Deviation deviation = deviationOf(expected, actual, kLeastScale);
  if (deviation.error <= (roundsToHalf(node) ? kHalfTolerance : kFullTolerance)) {
    return Error::success();
  }
  const std::string remedy =
      concat("Compile with ", flagToKeep(&node), "; if that does not help, it");
  return fail(describe(node),
              " departs from the CPU evaluator, from the same inputs: ", deviation.text(), ". ",
              roundsToHalf(node) ? remedy : "It", " is a fault in vkc or in the GPU's driver.",
              fusedWork(node));
}

}  // namespace

class ProbedMethod::Comparison {
 public:
  Comparison(const ProbedMethod& probed, const Module& module, ArrayRef<Inputs> runs)
      : probed_(probed),
        module_(module),
        method_(module.functions[probed.function_]),
        runs_(runs),
        states_(initialStates(module)) {
    for (const auto& [node, output] : probed.probes_) {
      isHalf_ |= roundsToHalf(*node);
      if (node->computesBytes()) tolerance_ = kByteTolerance;
    }
    if (isHalf_) tolerance_ = std::max(tolerance_, kHalfTolerance);
  }

  /// The runs must come in order.
  Error judge(size_t run, ArrayRef<Tensor> outputs, ArrayRef<Tensor> expected) {
    if (Error error = checkNodes(run, outputs)) return error;
    for (const Check& check : probed_.checks_) {
      if (valueOf(*check.fault, run).get(0) == 0) continue;
      return fail(during(run), "the bundle fails where the model does not: ", check.message);
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      if (Error error = checkOutput(run, method_.outputs[i].name, expected[i], outputs[i])) {
        return error;
      }
    }
    std::vector<Tensor> next = states_;
    for (const StateUpdate& update : method_.stateUpdates) {
      if (update.loop == kNoLoop) next[update.state] = valueOf(*update.value, run);
    }
    states_ = std::move(next);
    return Error::success();
  }

  std::string summary() const {
    return concat("all ", probed_.probes_.size(), " nodes agree with the CPU evaluator",
                  runs_.size() > 1 ? concat(" in ", runs_.size(), " runs") : "",
                  "; the outputs' largest relative error is ", roughly(largestError_));
  }

 private:
  std::string during(size_t run) const {
    return runs_.size() > 1 ? concat("in run ", run + 1, ", ") : "";
  }

  /// As the GPU had it.
  Tensor valueOf(const Node& node, size_t run) const {
    if (node.primitive == Primitive::Input) return runs_[run][node.index];
    if (const Tensor probed = onGpu_.lookup(&node)) return probed;
    return node.primitive == Primitive::State ? states_[node.index] : evaluateConstant(node);
  }

  /// False in a branch that was not taken, and in a loop that had no trip. Of any other loop, the
  /// probes show the last trip.
  bool hasRun(const Node& node, ArrayRef<int64_t> symbols) const {
    for (int id = loopAt(method_, node.stage); id != kNoLoop; id = method_.loops[id].parent) {
      if (valueAt(method_.loops[id].trips, symbols) <= 0) return false;
    }
    return valueAt(node.needed, symbols) != 0;
  }

  /// The first overflow hides the others from the GPU, so a run in full precision lists them.
  Error rangeFaultsOr(Error other, llvm::function_ref<bool(RangeFaults&)> explains) const {
    Expected<RangeFaults> faults = RangeFaults::find(module_, method_, runs_);
    if (faults && !explains(*faults)) return other;
    llvm::consumeError(std::move(other));
    return faults ? fail(faults->text()) : faults.takeError();
  }

  Error checkNodes(size_t run, ArrayRef<Tensor> outputs) {
    Expected<std::vector<int64_t>> symbols = bindSymbols(method_, runs_[run]);
    if (!symbols) return symbols.takeError();
    for (const auto& [node, output] : probed_.probes_) {
      if (node->placement.space != Placement::Readback) continue;
      (*symbols)[node->placement.index] = outputs[output].getInteger(0);
    }
    const auto inputOf = [&](const Node& node) { return valueOf(node, run); };
    for (const auto& probe : probed_.probes_) {
      const Node* node = probe.first;
      onGpu_[node] = outputs[probe.second];
      if (!node->isComputed() || !hasRun(*node, *symbols)) continue;
      Error error = checkNode(*node, outputs[probe.second], inputOf, *symbols);
      if (!error) continue;
      error = fail(during(run), toString(std::move(error)));
      if (node->dtype != DType::F16) return error;
      return rangeFaultsOr(std::move(error), [&](RangeFaults& faults) {
        faults.underflows.clear();
        return llvm::any_of(faults.overflows, [&](auto& fault) { return fault.node == node; });
      });
    }
    return Error::success();
  }

  Error checkOutput(size_t run, llvm::StringRef name, const Tensor& expected,
                    const Tensor& actual) {
    const Deviation deviation = deviationOf(expected, actual, kLeastScale);
    largestError_ = std::max(largestError_, deviation.error);
    const bool departs = deviation.error > tolerance_;
    // A small output may be mere rounding, but not if halves have lost what it is made of.
    if (!departs && (!isHalf_ || deviationOf(expected, actual).error <= tolerance_)) {
      return Error::success();
    }
    Error error =
        departs ? fail(during(run), "output '", name,
                       "' departs from full precision: ", deviation.text(), ". ", causeOfDrift(run))
                : Error::success();
    return rangeFaultsOr(std::move(error),
                         [](RangeFaults& faults) { return !faults.underflows.empty(); });
  }

  std::string causeOfDrift(size_t last) const {
    std::string cause;
    const auto observe = [&](const Node& node, const Tensor& value, size_t run) {
      if (run != last || !cause.empty() || onGpu_.count(&node) == 0 || node.computesBytes()) return;
      if (node.needed != 1 || loopAt(method_, node.stage) != kNoLoop) return;
      const Deviation drift = deviationOf(value, onGpu_.lookup(&node), kLeastScale);
      if (drift.error <= tolerance_) return;
      cause = concat("Each node is right for its own inputs, but rounding has built up by ",
                     describe(node), ": ", drift.text(), ". ",
                     isHalf_ ? concat("Compile with --calibrate and these inputs, or with ",
                                      flagToKeep(&node), " and the submodules that feed it.")
                             : "The model magnifies the rounding of fp32 there.");
    };
    const ArrayRef<Inputs> runs = runs_.take_front(last + 1);
    if (Error error = runInFullPrecision(module_, method_, runs, observe).takeError()) {
      return toString(std::move(error));
    }
    return !cause.empty() ? cause
                          : "The GPU computed the optimised graph rightly, so a pass has changed "
                            "its meaning, which is a fault in vkc.";
  }

  const ProbedMethod& probed_;
  const Module& module_;
  const Function& method_;
  ArrayRef<Inputs> runs_;
  bool isHalf_ = false;
  double tolerance_ = kFullTolerance;
  double largestError_ = 0;
  std::vector<Tensor> states_;
  llvm::DenseMap<const Node*, Tensor> onGpu_;
};

Expected<ProbedMethod> ProbedMethod::addProbes(Module& module, unsigned function,
                                               const Target& target) {
  ProbedMethod probed;
  probed.function_ = function;
  Function& method = module.functions[function];
  // A check that fails only on the GPU would hide the outputs that show why.
  probed.checks_ = std::exchange(method.checks, {});
  std::vector<std::pair<Node*, KernelRecord>> chosen;
  for (const Function& each : module.functions) {
    for (Node* node : each.nodes()) chosen.emplace_back(node, node->kernel);
  }
  std::vector<Node*> order;
  for (Node* node : method.nodes().vec()) {
    order.push_back(node);
    if (!node->isComputed() && loopCarrying(method, *node) == kNoLoop) continue;
    Node* shown = node;
    if (node->placement.space != Placement::Output) {
      if (node->placement.space == Placement::Readback) {
        shown = order.emplace_back(method.add(*node));
      } else if (node->placement.space != Placement::Check) {
        shown = order.emplace_back(addCopy(method, node));
        shown->layout = Layout{Storage::Dense, node->layout->packedAxis};
      }
      shown->placement = {Placement::Output, static_cast<unsigned>(method.outputs.size())};
      method.outputs.push_back({concat("probe", method.outputs.size()), DType::F32, shown});
    }
    method.outputs[shown->placement.index].dtype =
        shown->layout->narrow.value_or(dtypeOf(scalarTypeOf(node->dtype)));
    probed.probes_.emplace_back(node, shown->placement.index);
  }
  method.setNodes(std::move(order));
  for (Pass pass : {selectKernels, scheduleWaves, planMemory}) {
    if (Error error = pass(module, {.target = target})) return error;
  }
  // The choices that the pipeline made, perhaps from a tuning file, are the ones under test.
  for (auto& [node, kernel] : chosen) node->kernel = std::move(kernel);
  return probed;
}

Expected<std::string> ProbedMethod::compare(const Module& module, ArrayRef<Inputs> runs,
                                            Runner onGpu, Runner reference) const {
  Comparison comparison(*this, module, runs);
  for (size_t run = 0; run < runs.size(); ++run) {
    Expected<std::vector<Tensor>> expected = reference(runs[run]);
    if (!expected) return expected.takeError();
    Expected<std::vector<Tensor>> outputs = onGpu(runs[run]);
    if (!outputs) return outputs.takeError();
    if (Error error = comparison.judge(run, *outputs, *expected)) return error;
  }
  return comparison.summary();
}

}  // namespace vkc
