// Each node is first computed on the CPU from the inputs that it had on the GPU, so that a fault is
// laid at the node that made it, however deep. Only then is error that builds up looked for.
#include "compiler/diagnose/departure.h"

#include <cmath>

#include "compiler/ir/core/half.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/views.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Format.h"

namespace vkc {
namespace {

/// Relative L2 errors.
constexpr double kFullTolerance = 1e-4;
constexpr double kHalfTolerance = 1e-2;
/// Once one activation has been rounded to the other byte, those of later layers round afresh.
constexpr double kByteTolerance = 1e-1;
/// A tensor smaller than this is mostly rounding, and its error is taken against this instead.
constexpr double kLeastScale = 1e-3;

std::string number(double value) { return concat(llvm::format("%.3g", value)); }

struct Deviation {
  /// Infinite if an integer, a NaN or an infinity differs.
  double error = 0;
  /// The element that differs most.
  std::string worst;
};

Deviation deviationOf(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return {INFINITY, "the shapes differ"};
  const bool isFloat = scalarTypeOf(expected.dtype()) == ScalarType::Float;
  const int64_t count = expected.elementCount();
  double squaredError = 0;
  double squaredSize = 0;
  double largestGap = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double want = expected.get(i);
    const double got = actual.get(i);
    if (std::isfinite(want)) squaredSize += want * want;
    if (want == got || (std::isnan(want) && std::isnan(got))) continue;
    const double gap = isFloat && !std::isnan(want - got) ? std::abs(want - got) : INFINITY;
    squaredError += gap * gap;
    if (gap > largestGap) worst = i;
    largestGap = std::max(largestGap, gap);
  }
  if (largestGap == 0) return {};
  const double least = kLeastScale * kLeastScale * static_cast<double>(count);
  return {std::sqrt(squaredError / std::max(squaredSize, least)),
          concat("element ", worst, " is ", llvm::format("%.7g", actual.get(worst)), ", not ",
                 llvm::format("%.7g", expected.get(worst)))};
}

std::string textOf(const Deviation& deviation) {
  if (std::isinf(deviation.error)) return deviation.worst;
  return concat("relative error ", number(deviation.error), "; ", deviation.worst);
}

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

/// The largest finite magnitude.
double largestIn(const Tensor& tensor) {
  double largest = 0;
  for (int64_t i = 0; i < tensor.elementCount(); ++i) {
    if (std::isfinite(tensor.get(i))) largest = std::max(largest, std::abs(tensor.get(i)));
  }
  return largest;
}

std::string keepInFull(const Node& node) {
  for (const Origin* origin : llvm::reverse(node.origins)) {
    if (origin->modulePath.empty()) continue;
    return concat("Compile with --keep-fp32 ", origin->modulePath);
  }
  return "It is in no submodule, so compile with --precision fp32";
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
  const Deviation deviation = deviationOf(expected, actual);
  if (deviation.error <= (roundsToHalf(node) ? kHalfTolerance : kFullTolerance)) {
    return Error::success();
  }
  if (node.dtype == DType::F16 && largestIn(expected) > kLargestF16) {
    return fail(describe(node), " overflows fp16: it reaches ", number(largestIn(expected)),
                ", and fp16 ends at 65504. ", keepInFull(node), ".", fusedWork(node));
  }
  return fail(describe(node),
              " departs from the CPU evaluator, from the same inputs: ", textOf(deviation), ". ",
              roundsToHalf(node) ? keepInFull(node) + "; if that does not help, it" : "It",
              " is a fault in vkc or in the GPU's driver.", fusedWork(node));
}

void widen(Module& module) {
  for (State& state : module.states) {
    if (state.dtype == DType::F16) state.dtype = DType::F32;
  }
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (node->dtype == DType::F16) node->dtype = node->data ? node->data.dtype() : DType::F32;
    }
  }
}

}  // namespace

Expected<ProbedMethod> ProbedMethod::addProbes(Module& module, unsigned function,
                                               const Target& target) {
  ProbedMethod probed;
  probed.function_ = function;
  Function& method = module.functions[function];
  // A check that fails only on the GPU would hide the outputs that show why.
  method.checks.clear();
  std::vector<Node*> order;
  for (Node* node : method.nodes().vec()) {
    order.push_back(node);
    if (!node->isComputed()) continue;
    Node* shown = node;
    if (node->placement.space != Placement::Output) {
      if (node->placement.space != Placement::Check) {
        shown = order.emplace_back(addCopy(method, node));
        shown->layout = Layout{Storage::Dense, node->layout->packedAxis};
      }
      shown->placement = {Placement::Output, static_cast<unsigned>(method.outputs.size())};
      method.outputs.push_back({concat("probe", method.outputs.size()), DType::F32, shown});
    }
    method.outputs[shown->placement.index].dtype = dtypeOf(scalarTypeOf(node->dtype));
    probed.probes_.emplace_back(node, shown->placement.index);
  }
  method.setNodes(std::move(order));
  for (Pass pass : {scheduleWaves, planMemory}) {
    if (Error error = pass(module, {.target = target})) return error;
  }
  return probed;
}

Expected<std::string> ProbedMethod::compare(Module module, ArrayRef<Tensor> inputs,
                                            ArrayRef<Tensor> outputs,
                                            ArrayRef<Tensor> expected) const {
  const Function& method = module.functions[function_];
  Expected<std::vector<int64_t>> symbols = bindSymbols(method, inputs);
  if (!symbols) return symbols.takeError();
  std::vector<Tensor> states = initialStates(module);
  llvm::DenseMap<const Node*, Tensor> onGpu;
  auto valueOf = [&](const Node& node) {
    if (node.primitive == Primitive::Input) return inputs[node.index];
    if (node.primitive == Primitive::State) return states[node.index];
    return node.isComputed() ? onGpu.lookup(&node) : evaluateConstant(node);
  };
  bool isHalf = false;
  double tolerance = kFullTolerance;
  for (auto [node, output] : probes_) {
    if (Error error = checkNode(*node, outputs[output], valueOf, *symbols)) return error;
    onGpu[node] = outputs[output];
    isHalf |= roundsToHalf(*node);
    if (node->computesBytes()) tolerance = kByteTolerance;
  }
  if (isHalf) tolerance = std::max(tolerance, kHalfTolerance);

  Deviation worst;
  std::string worstName;
  for (size_t i = 0; i < expected.size(); ++i) {
    Deviation deviation = deviationOf(expected[i], outputs[i]);
    if (deviation.error <= worst.error) continue;
    worst = deviation;
    worstName = method.outputs[i].name;
  }
  if (worst.error <= tolerance) {
    return concat("all ", probes_.size(),
                  " nodes agree with the CPU evaluator; the outputs' largest relative error is ",
                  number(worst.error));
  }

  widen(module);
  states = initialStates(module);
  std::string cause;
  auto observe = [&](const Node& node, const Tensor& value) {
    if (!cause.empty() || onGpu.count(&node) == 0 || node.computesBytes()) return;
    const Deviation drift = deviationOf(value, onGpu[&node]);
    if (drift.error <= tolerance) return;
    cause = concat("Each node is right for its own inputs, but rounding has built up by ",
                   describe(node), ": ", textOf(drift), ". ",
                   isHalf ? keepInFull(node) + ", and likewise for the submodules that feed it."
                          : "The model magnifies the rounding of fp32 there.");
  };
  if (Error error = evaluateFunction(method, inputs, states, observe).takeError()) return error;
  return fail("output '", worstName, "' departs from the CPU evaluator: ", textOf(worst), ". ",
              cause.empty() ? "The GPU computed the optimised graph rightly, so a pass has changed "
                              "its meaning, which is a fault in vkc."
                            : cause);
}

}  // namespace vkc
