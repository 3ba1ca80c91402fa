#include "compiler/ir/core/statistics.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/core/tensor.h"

namespace vkc {
namespace {

/// Zero stands for a tensor of zeros, which says nothing of how small its values get.
double leastButZero(double a, double b) {
  return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b);
}

}  // namespace

Statistics Statistics::of(const Tensor& tensor) {
  int64_t rowLength = 1;
  for (const int64_t extent : tensor.shape()) rowLength = extent > 1 ? extent : rowLength;
  const int64_t total = tensor.elementCount();
  Statistics statistics{.whole = true};
  double count = 0;
  double nonZero = 0;
  double squares = 0;
  double deviations = 0;
  for (int64_t first = 0; first < total; first += rowLength) {
    double rowCount = 0;
    double rowSum = 0;
    double rowSquares = 0;
    for (int64_t i = first; i < first + rowLength; ++i) {
      const double value = tensor.get(i);
      if (!std::isfinite(value)) continue;
      statistics.largest = std::max(statistics.largest, std::abs(value));
      statistics.least = leastButZero(statistics.least, std::abs(value));
      statistics.whole = statistics.whole && value == std::trunc(value);
      rowCount += 1;
      nonZero += value != 0 ? 1 : 0;
      rowSum += value;
      rowSquares += value * value;
    }
    count += rowCount;
    squares += rowSquares;
    deviations += std::max(rowSquares - rowSum * rowSum / std::max(rowCount, 1.0), 0.0);
  }
  statistics.rms = std::sqrt(squares / std::max(nonZero, 1.0));
  statistics.density = nonZero / std::max(count, 1.0);
  statistics.spread = std::sqrt(deviations / std::max(count, 1.0));
  return statistics;
}

Statistics join(const Statistics& a, const Statistics& b) {
  return {std::max(a.largest, b.largest),   leastButZero(a.rms, b.rms),
          leastButZero(a.spread, b.spread), leastButZero(a.least, b.least),
          std::max(a.density, b.density),   a.whole && b.whole};
}

Evidence join(const Evidence& a, const Evidence& b) {
  const auto ifBoth = [](const std::optional<Statistics>& x, const std::optional<Statistics>& y) {
    return x && y ? std::optional(join(*x, *y)) : std::nullopt;
  };
  return {ifBoth(a.values, b.values), a.hazard != Hazard::None ? a.hazard : b.hazard,
          a.unfitFactors || b.unfitFactors, ifBoth(a.sums, b.sums)};
}

}  // namespace vkc
