// Finds the weights that can be quantised, and why the others cannot.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/passes.h"

namespace vkc {

/// Why a weight stays floating.
enum class Exemption : uint8_t { None, Kept, NoLayer, FewInputs, NoMatrix, Range };

/// The constants, in any method, that have the same bytes and shape.
struct Weight {
  std::vector<std::pair<Function*, Node*>> constants;
  Exemption exemption = Exemption::NoLayer;
  /// The axis of its output channels, unless it is exempt.
  unsigned channelAxis = 0;
  /// Data chooses one of its matrices, as it does an expert of a mixture.
  bool isStack = false;
  /// It belongs to the last layer of some method.
  bool isLast = false;

  const Node& constant() const { return *constants.front().second; }
  bool isMatrix() const { return isStack || constant().rank() == 2; }
};

/// Every floating constant that is more than a vector, but for the scales of quantised ones.
std::vector<Weight> findWeights(Module& module, const PassOptions& options);

/// Tells the user of the exempt weights. Empty if there are none.
std::string describeExemptions(ArrayRef<Weight> weights);

}  // namespace vkc
