#include "compiler/passes/helpers/quantizer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>

#include "compiler/ir/core/half.h"
#include "compiler/passes/helpers/weight_rows.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

using llvm::ArrayRef;

/// If no scale reaches this, most are subnormal as halves, and have few digits left.
constexpr float kLeastTopScale = 0x1p-12F;
/// The integers at which a group's extreme weight is tried. The scale takes the sign that puts it
/// on the negative side, where there is one value more.
constexpr float kExtremes[] = {-8.0F, -7.0F, -7.5F, -8.5F};

/// Loops over four lanes become vector instructions.
constexpr size_t kLanes = std::size(kExtremes);
using Lanes = std::array<float, kLanes>;

/// Rounds the group in a few ways, one in each lane, fits a scale to each by least squares, and
/// gives the best.
float fitScale(ArrayRef<float> group, float extreme) {
  if (!std::isnormal(extreme * extreme)) return extreme / kExtremes[0];
  Lanes inverses{};
  for (size_t way = 0; way < kLanes; ++way) inverses[way] = kExtremes[way] / extreme;
  // Each sum is taken in four parts, of every fourth weight.
  std::array<Lanes, kLanes> products{};
  std::array<Lanes, kLanes> squares{};
  for (size_t first = 0; first < kLanes; ++first) {
    for (size_t i = first; i < group.size(); i += kLanes) {
      const float weight = group.data()[i];
      for (size_t way = 0; way < kLanes; ++way) {
        const float rounded = roundWithin(weight * inverses[way], -8, 7);
        products[first][way] += weight * rounded;
        squares[first][way] += rounded * rounded;
      }
    }
  }
  float best = 0;
  float mostExplained = 0;
  for (size_t way = 0; way < kLanes; ++way) {
    const auto total = [&](const std::array<Lanes, kLanes>& sums) {
      return (sums[0][way] + sums[1][way]) + (sums[2][way] + sums[3][way]);
    };
    const float scale = total(products) / total(squares);
    if (scale * total(products) > mostExplained) {
      mostExplained = scale * total(products);
      best = scale;
    }
  }
  return best;
}

void roundAll(ArrayRef<float> values, float scale, float least, float most, int8_t* out) {
  const float inverse = std::isnormal(scale) ? 1 / scale : 0;
  for (const float value : values) {
    *out++ = static_cast<int8_t>(roundWithin(value * inverse, least, most));
  }
}

}  // namespace

std::optional<QuantizedWeight> quantizeChannels(const Tensor& weight, unsigned channelAxis) {
  const WeightRows rows(weight, channelAxis);
  QuantizedWeight result{{DType::I8, rows.shape()}, {DType::F32, {rows.count()}}};
  uint8_t* bytes = result.values.mutableBytes().data();
  std::atomic<bool> finite = true;
  rows.forEach(1, [&](int64_t row, ArrayRef<float> values, int8_t* integers) {
    const float scale = std::abs(extremeOf(values)) / 127;
    if (std::isnan(scale)) finite = false;
    roundAll(values, scale, -127, 127, integers);
    result.scales.set(row, scale);
    std::memcpy(bytes + row * rows.length(), integers, rows.length());
  });
  return finite ? std::optional(result) : std::nullopt;
}

std::optional<QuantizedWeight> quantizeGroups(const Tensor& weight, unsigned channelAxis,
                                              int64_t groupSize) {
  const WeightRows rows(weight, channelAxis);
  const int64_t length = rows.length();
  const auto groups = static_cast<int64_t>(llvm::divideCeil(length, groupSize));
  QuantizedWeight result{{DType::I4, rows.shape()}, {DType::F16, {rows.count(), groups}}};
  uint8_t* bytes = result.values.mutableBytes().data();
  std::vector<float> topScales(rows.count());
  rows.forEach(groupSize, [&](int64_t row, ArrayRef<float> values, int8_t* integers) {
    float top = 0;
    for (int64_t i = 0; i < groups; ++i) {
      const ArrayRef<float> group = values.slice(i * groupSize, groupSize);
      const float scale = fitScale(group, extremeOf(group));
      top = std::isnan(scale) ? std::numeric_limits<float>::infinity()
                              : std::max(top, std::abs(scale));
      result.scales.set(row * groups + i, scale);
      roundAll(group, fromF16(toF16(scale)), -8, 7, integers + i * groupSize);
    }
    topScales[row] = top;
    if (length % 2 != 0) {
      for (int64_t i = 0; i < length; ++i) result.values.set(row * length + i, integers[i]);
      return;
    }
    for (int64_t i = 0; i < length; i += 2) {
      bytes[(row * length + i) / 2] = (integers[i] & 15) | (integers[i + 1] & 15) << 4;
    }
  });
  const float top = *std::max_element(topScales.begin(), topScales.end());
  const bool fits = top == 0 || (top >= kLeastTopScale && top <= kLargestF16);
  return fits ? std::optional(result) : std::nullopt;
}

}  // namespace vkc
