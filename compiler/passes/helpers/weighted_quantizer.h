// The formats of --bits. A weight is an integer of 3 to 8 bits, times a signed byte for its group,
// times a float for its channel.
#pragma once

#include <array>
#include <optional>

#include "compiler/ir/core/importance.h"
#include "compiler/passes/helpers/quantizer.h"
#include "compiler/passes/helpers/weight_rows.h"

namespace vkc {

constexpr unsigned kLeastBits = 3;
constexpr unsigned kMostBits = 8;
/// A figure for each number of bits, from the least up.
using ForEachWidth = std::array<double, kMostBits - kLeastBits + 1>;

/// Rounds a matrix so that its errors fall where they matter least.
class WeightedQuantizer {
 public:
  static constexpr int64_t kGroupSize = 32;

  /// The squares of the weights, and the share of that which the squares of their errors come to.
  /// Both are weighted by importance.
  struct Trial {
    double energy = 0;
    ForEachWidth errors{};
  };

  /// An `importance` that is null, or is of another shape, makes all weights count the same.
  WeightedQuantizer(const Tensor& matrix, unsigned channelAxis, const Importance* importance);

  bool knowsImportance() const { return !outputs_.empty(); }
  /// The size of the result in bits, scales included.
  double sizeWith(unsigned bits) const;
  /// Rounds a sample of the rows to each width. Absent if a weight is not finite.
  std::optional<Trial> tryEachWidth() const;
  /// The rows of `values` are padded to a multiple of 8. The weights must be finite.
  QuantizedWeight quantize(unsigned bits) const;

 private:
  struct RoundedRow {
    float unit = 0;
    double error = 0;
  };

  int64_t groups() const { return static_cast<int64_t>(inputs_.size()) / kGroupSize; }
  RoundedRow roundRow(llvm::ArrayRef<float> values, unsigned bits, int8_t* integers,
                      int8_t* scales) const;

  WeightRows rows_;
  llvm::ArrayRef<float> outputs_;
  /// The importance of each input is this times `inputUnit_`. Padded to whole groups.
  std::vector<float> inputs_;
  double inputUnit_ = 1;
};

}  // namespace vkc
