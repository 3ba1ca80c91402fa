#include "compiler/ir/core/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/ir/core/tensor.h"
#include "llvm/Support/Endian.h"

namespace vkc {
namespace {

/// Zero stands for a tensor of zeros, which says nothing of how small its values get.
double leastButZero(double a, double b) {
  return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b);
}

Statistics measure(const Tensor& tensor, auto element) {
  int64_t rowLength = 1;
  for (const int64_t extent : tensor.shape()) rowLength = extent > 1 ? extent : rowLength;
  const int64_t total = tensor.elementCount();
  double largest = 0;
  double least = INFINITY;
  bool whole = true;
  int64_t count = 0;
  int64_t nonZero = 0;
  double squares = 0;
  double deviations = 0;
  for (int64_t first = 0; first < total; first += rowLength) {
    int64_t rowCount = 0;
    double rowSum = 0;
    double rowSquares = 0;
    for (int64_t i = first; i < first + rowLength; ++i) {
      const double value = element(i);
      if (!std::isfinite(value)) continue;
      ++rowCount;
      if (value == 0) continue;
      ++nonZero;
      largest = std::max(largest, std::abs(value));
      least = std::min(least, std::abs(value));
      whole = whole && value == std::trunc(value);
      rowSum += value;
      rowSquares += value * value;
    }
    if (rowCount == 0) continue;
    count += rowCount;
    squares += rowSquares;
    deviations += std::max(rowSquares - rowSum * rowSum / static_cast<double>(rowCount), 0.0);
  }
  if (nonZero == 0) return {.density = 0, .whole = true};
  return {largest,
          std::sqrt(squares / static_cast<double>(nonZero)),
          std::sqrt(deviations / static_cast<double>(count)),
          least,
          static_cast<double>(nonZero) / static_cast<double>(count),
          whole};
}

}  // namespace

Statistics Statistics::of(const Tensor& tensor) {
  if (tensor.dtype() != DType::F32) {
    return measure(tensor, [&](int64_t i) { return tensor.get(i); });
  }
  // The usual type of a billion weights is read without a call.
  const uint8_t* bytes = tensor.bytes().data();
  return measure(tensor, [&](int64_t i) -> double {
    return std::bit_cast<float>(llvm::support::endian::read32le(bytes + i * sizeof(float)));
  });
}

Statistics join(const Statistics& a, const Statistics& b) {
  return {std::max(a.largest, b.largest),   leastButZero(a.rms, b.rms),
          leastButZero(a.spread, b.spread), leastButZero(a.least, b.least),
          std::max(a.density, b.density),   a.whole && b.whole};
}

Evidence join(const Evidence& a, const Evidence& b) {
  Evidence both{.hazard = a.hazard != Hazard::None ? a.hazard : b.hazard,
                .unfitFactors = a.unfitFactors || b.unfitFactors};
  if (a.values && b.values) both.values = join(*a.values, *b.values);
  if (a.sums && b.sums) {
    both.sums = {std::max(a.sums->largest, b.sums->largest),
                 std::min(a.sums->typical, b.sums->typical)};
  }
  return both;
}

}  // namespace vkc
