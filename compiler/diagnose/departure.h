// Finds the first node at which a compiled program departs from the CPU evaluator.
#pragma once

#include <string>
#include <vector>

#include "compiler/diagnose/full_precision.h"
#include "compiler/passes/passes.h"

namespace vkc {

/// A method that also outputs each tensor that it computes. Its kernels and layouts are unchanged.
class ProbedMethod {
 public:
  /// `module` has been through the whole pipeline, and is scheduled and planned again.
  static Expected<ProbedMethod> addProbes(Module& module, unsigned function, const Target& target);

  /// Does the next run, and gives its outputs.
  using Runner = llvm::function_ref<Expected<std::vector<Tensor>>(ArrayRef<Tensor> inputs)>;

  /// Does `runs` in order from the first state, with the probed method and with the model as it
  /// was imported. Returns a summary if they agree, and otherwise an error that names the nodes at
  /// fault and the remedy.
  Expected<std::string> compare(const Module& module, ArrayRef<Inputs> runs, Runner onGpu,
                                Runner reference) const;

 private:
  class Comparison;

  unsigned function_ = 0;
  std::vector<Check> checks_;
  /// For each node of the method proper that is computed or carried, the output that shows its
  /// value.
  std::vector<std::pair<const Node*, unsigned>> probes_;
};

}  // namespace vkc
