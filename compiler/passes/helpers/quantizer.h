// Rounds a floating weight to small integers and their scales.
#pragma once

#include <optional>

#include "compiler/ir/core/tensor.h"

namespace vkc {

/// `values` has the weight's shape, with the channel axis moved to the front.
struct QuantizedWeight {
  Tensor values;
  Tensor scales;
  /// If present, there is one for each channel, and `scales` count in them.
  Tensor units;
};

/// I8 values in [-127, 127], and an F32 scale for each channel. Absent if a weight is not finite.
std::optional<QuantizedWeight> quantizeChannels(const Tensor& weight, unsigned channelAxis);

/// For a matrix: I4 values, and F16 scales of shape [channels, groups]. A row's last group may be
/// short. Absent if a weight is not finite, or if halves cannot hold the scales.
std::optional<QuantizedWeight> quantizeGroups(const Tensor& weight, unsigned channelAxis,
                                              int64_t groupSize);

}  // namespace vkc
