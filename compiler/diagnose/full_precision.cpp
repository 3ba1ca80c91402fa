#include "compiler/diagnose/full_precision.h"

#include "compiler/diagnose/deviation.h"
#include "compiler/ir/core/statistics.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/half_limits.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {

Expected<std::vector<Tensor>> runInFullPrecision(
    const Module& module, const Function& method, ArrayRef<Inputs> runs,
    llvm::function_ref<void(const Node&, const Tensor&, size_t)> observe) {
  std::vector<Tensor> states = initialStates(module);
  for (auto [value, state] : llvm::zip(states, module.states)) {
    if (state.initial && state.dtype == DType::F16) value = state.initial;
  }
  std::vector<Tensor> outputs;
  for (size_t run = 0; run < runs.size(); ++run) {
    const auto inRun = [&](const Node& node, const Tensor& value) {
      if (observe && node.isComputed()) observe(node, value, run);
    };
    if (Error error =
            evaluateFunction(method, runs[run], states, inRun, Halves::Widened).moveInto(outputs)) {
      return error;
    }
  }
  return outputs;
}

Expected<RangeFaults> RangeFaults::find(const Module& module, const Function& method,
                                        ArrayRef<Inputs> runs) {
  std::vector<double> largest(method.nodes().size());
  const auto observe = [&](const Node& node, const Tensor& value, size_t /*run*/) {
    // An output has 32 bits in memory, whatever its node's type.
    if (node.dtype != DType::F16 || node.placement.space == Placement::Output) return;
    largest[node.id] = std::max(largest[node.id], Statistics::of(value).largest);
  };
  if (Error error = runInFullPrecision(module, method, runs, observe).takeError()) return error;
  RangeFaults faults;
  for (const Node* node : method.nodes()) {
    const double size = largest[node->id];
    if (size > kLargestF16) faults.overflows.push_back({node, size});
    if (size > 0 && size < kLeastNormalF16) faults.underflows.push_back({node, size});
  }
  return faults;
}

std::string RangeFaults::text() const {
  std::string text;
  std::vector<const Node*> nodes;
  for (const Fault& fault : llvm::concat<const Fault>(overflows, underflows)) {
    const bool isLarge = fault.largest > kLargestF16;
    text += concat("\n  ", describe(*fault.node), isLarge ? " overflows" : " vanishes in",
                   " fp16: it reaches ", isLarge ? "" : "only ", roughly(fault.largest));
    nodes.push_back(fault.node);
  }
  if (nodes.empty()) return "";
  return concat("halves, which hold 6.1e-05 to 65504, cannot hold ", nodes.size(),
                nodes.size() == 1 ? " tensor:" : " tensors:", text,
                "\nCompile with --calibrate and these inputs, or with ", flagToKeep(nodes), ".");
}

std::string flagToKeep(ArrayRef<const Node*> nodes) {
  llvm::SetVector<llvm::StringRef> paths;
  for (const Node* node : nodes) {
    const auto origins = llvm::reverse(node->origins);
    const auto named =
        llvm::find_if(origins, [](const Origin* origin) { return !origin->modulePath.empty(); });
    if (named == origins.end()) return "--precision fp32";
    paths.insert((*named)->modulePath);
  }
  return "--keep-fp32 " + llvm::join(paths, ",");
}

}  // namespace vkc
