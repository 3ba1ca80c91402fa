#include "compiler/passes/helpers/weight_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "compiler/ir/core/half.h"
#include "compiler/support/parallel.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {

using llvm::ArrayRef;

WeightRows::WeightRows(const Tensor& weight, unsigned channelAxis)
    : weight_(weight), count_(weight.shape()[channelAxis]), shape_(weight.shape().vec()) {
  for (const int64_t extent : weight.shape().drop_front(channelAxis + 1)) run_ *= extent;
  std::rotate(shape_.begin(), shape_.begin() + channelAxis, shape_.begin() + channelAxis + 1);
}

void WeightRows::forEach(int64_t alignment,
                         llvm::function_ref<void(int64_t, ArrayRef<float>, int8_t*)> work) const {
  // Even, so that no two tasks write nibbles of one byte.
  constexpr int64_t kRowsPerTask = 64;
  parallelFor(llvm::divideCeil(count_, kRowsPerTask), [&](size_t task) {
    std::vector<float> values(llvm::alignTo(length(), alignment));
    std::vector<int8_t> integers(values.size());
    const int64_t first = static_cast<int64_t>(task) * kRowsPerTask;
    for (int64_t row = first; row < std::min(first + kRowsPerTask, count_); ++row) {
      read(row, values.data());
      work(row, values, integers.data());
    }
  });
}

void WeightRows::read(int64_t row, float* out) const {
  const uint8_t* bytes = weight_.bytes().data();
  const int64_t total = weight_.elementCount();
  const auto copy = [&](auto element) {
    for (int64_t start = row * run_; start < total; start += count_ * run_) {
      for (int64_t i = start; i < start + run_; ++i) *out++ = element(i);
    }
  };
  using llvm::support::endian::read16le;
  using llvm::support::endian::read32le;
  switch (weight_.dtype()) {
    case DType::F32:
      return copy([&](int64_t i) { return std::bit_cast<float>(read32le(bytes + 4 * i)); });
    case DType::F16:
      return copy([&](int64_t i) { return fromF16(read16le(bytes + 2 * i)); });
    case DType::BF16:
      return copy([&](int64_t i) { return fromBF16(read16le(bytes + 2 * i)); });
    default:
      return copy([&](int64_t i) { return static_cast<float>(weight_.get(i)); });
  }
}

// It compares bits, since a compiler makes vectors of a search among integers, but not of one among
// floats.
float extremeOf(ArrayRef<float> values) {
  int32_t mostPositive = 0;
  int32_t mostNegative = 0;
  for (const float value : values) {
    const auto bits = std::bit_cast<int32_t>(value);
    mostPositive = std::max(mostPositive, bits);
    mostNegative = std::max(mostNegative, bits ^ INT32_MIN);
  }
  const auto size = std::bit_cast<float>(std::max(mostPositive, mostNegative));
  if (!std::isfinite(size)) return std::numeric_limits<float>::quiet_NaN();
  return mostNegative > mostPositive ? -size : size;
}

}  // namespace vkc
