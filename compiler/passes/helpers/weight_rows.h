// What the quantisers share: a weight as one row of floats for each channel, and their rounding.
#pragma once

#include <vector>

#include "compiler/ir/core/tensor.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace vkc {

class WeightRows {
 public:
  WeightRows(const Tensor& weight, unsigned channelAxis);

  int64_t count() const { return count_; }
  int64_t length() const { return weight_.elementCount() / count_; }
  /// The weight's, with the channel axis moved to the front.
  const std::vector<int64_t>& shape() const { return shape_; }

  /// Calls `work` in parallel with each row, padded with zeros to a multiple of `alignment`, and
  /// with room for as many integers.
  void forEach(int64_t alignment,
               llvm::function_ref<void(int64_t, llvm::ArrayRef<float>, int8_t*)> work) const;

 private:
  void read(int64_t row, float* out) const;

  const Tensor& weight_;
  int64_t count_;
  /// The elements of a row that are adjacent in the weight.
  int64_t run_ = 1;
  std::vector<int64_t> shape_;
};

inline float roundWithin(float x, float least, float most) {
  // Next to this, a float's last place is worth 1.
  constexpr float kRounder = 0x1.8p23F;
  x = (x + kRounder) - kRounder;
  x = x > least ? x : least;
  return x < most ? x : most;
}

/// The value of the greatest magnitude, or NaN if any is not finite.
float extremeOf(llvm::ArrayRef<float> values);

}  // namespace vkc
