// Statistics of a model's values on sample inputs, from the CPU evaluator.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"

namespace vkc {

struct Sample {
  unsigned method = 0;
  std::vector<Tensor> inputs;
};

class Calibration {
 public:
  /// Runs the samples in order, each from the state that the last one left. It is an error if a
  /// float64 input has digits that matter and that float32 drops.
  static Expected<Calibration> run(const Module& imported, ArrayRef<Sample> samples);

  /// Joins them to the statistics that the same model, imported again, has of its own.
  void addTo(Module& imported) const;

 private:
  /// By method, and by the id of a node.
  std::vector<std::vector<std::optional<Statistics>>> seen_;
};

}  // namespace vkc
