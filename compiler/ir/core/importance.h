// How much a model's outputs suffer from errors in one of its weight matrices.
#pragma once

#include <vector>

namespace vkc {

/// An error e in the weight from input channel k to output channel n is expected to add
/// `outputs[n] * inputs[k] * e * e` to the loss. graph.fbs has the same table.
struct Importance {
  std::vector<float> outputs;
  std::vector<float> inputs;
};

}  // namespace vkc
