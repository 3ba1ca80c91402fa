// Finds the first node at which a compiled program departs from the CPU evaluator.
#pragma once

#include <string>
#include <vector>

#include "compiler/passes/passes.h"

namespace vkc {

/// A method that also outputs each tensor that it computes. Its kernels and layouts are unchanged.
class ProbedMethod {
 public:
  /// `module` has been through the whole pipeline, and is scheduled and planned again.
  static Expected<ProbedMethod> addProbes(Module& module, unsigned function, const Target& target);

  /// Compares a first run of the probed method, which gave `outputs`, with the evaluator.
  /// `expected` is what the evaluator makes of the model as it was imported. Returns a summary if
  /// they agree, and otherwise an error that names the node and the remedy. It uses `module` up.
  Expected<std::string> compare(Module module, ArrayRef<Tensor> inputs, ArrayRef<Tensor> outputs,
                                ArrayRef<Tensor> expected) const;

 private:
  unsigned function_ = 0;
  /// For each node of the method proper that is computed, the output that shows its value.
  std::vector<std::pair<const Node*, unsigned>> probes_;
};

}  // namespace vkc
