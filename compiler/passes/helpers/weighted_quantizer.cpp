#include "compiler/passes/helpers/weighted_quantizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

using llvm::ArrayRef;

constexpr float kLargestScale = 127;
/// The scales that are tried for a group. Loops over them become vector instructions.
constexpr size_t kTries = 16;
/// The share of the rounding error of one row that is chance is small, so a few rows stand for all.
constexpr int64_t kSampledRows = 16;
/// Every input matters at least this much beside the median one, whatever the samples happened on.
constexpr float kDamping = 0.5F;
/// And this much beside the greatest, even if most were never seen to move.
constexpr float kLeastImportance = 0x1p-16F;

using Tries = std::array<float, kTries>;

/// For each try, the magnitude to which a group's extreme weight is scaled. The first leaves some
/// integers unused, and the last clips.
Tries reachesOf(float half) {
  const float first = 0.8F * half;
  const float last = half + 1.5F;
  Tries reaches{};
  for (size_t i = 0; i < kTries; ++i) {
    reaches[i] = first + (last - first) * static_cast<float>(i) / (kTries - 1);
  }
  return reaches;
}

/// Eight integers fill `bits` bytes.
void packFields(const int8_t* integers, int64_t count, unsigned bits, uint8_t* out) {
  for (const int8_t* end = integers + count; integers != end; integers += 8) {
    uint64_t fields = 0;
    for (unsigned i = 0; i < 8; ++i) {
      fields |= uint64_t{static_cast<uint8_t>(integers[i]) & ((1U << bits) - 1)} << bits * i;
    }
    for (unsigned i = 0; i < bits; ++i) *out++ = fields >> 8 * i;
  }
}

}  // namespace

WeightedQuantizer::WeightedQuantizer(const Tensor& matrix, unsigned channelAxis,
                                     const Importance* importance)
    : rows_(matrix, channelAxis), inputs_(rows_.length(), 1) {
  if (importance != nullptr && std::ssize(importance->outputs) == rows_.count() &&
      std::ssize(importance->inputs) == rows_.length()) {
    std::vector<float> sorted = importance->inputs;
    llvm::sort(sorted);
    const float greatest = sorted.back();
    if (std::isnormal(greatest)) {
      const float least = kDamping * sorted[sorted.size() / 2] / greatest + kLeastImportance;
      llvm::transform(importance->inputs, inputs_.begin(),
                      [&](float each) { return each / greatest + least; });
      inputUnit_ = greatest;
      outputs_ = importance->outputs;
    }
  }
  inputs_.resize(llvm::alignTo(inputs_.size(), kGroupSize));
}

double WeightedQuantizer::sizeWith(unsigned bits) const {
  const uint64_t row = llvm::alignTo(rows_.length(), 8) * bits + groups() * 8 + 32;
  return static_cast<double>(rows_.count() * row);
}

WeightedQuantizer::RoundedRow WeightedQuantizer::roundRow(ArrayRef<float> values, unsigned bits,
                                                          int8_t* integers, int8_t* scales) const {
  const auto half = static_cast<float>(1U << (bits - 1));
  const Tries reaches = reachesOf(half);
  RoundedRow row{std::abs(extremeOf(values)) / (kLargestScale * reaches.front())};
  // A row that is too faint for a normal unit is zeros, as a GPU would make it.
  const float inverseUnit = std::isnormal(row.unit) ? 1 / row.unit : 0;
  for (int64_t first = 0; first < std::ssize(values); first += kGroupSize) {
    std::array<float, kGroupSize> group{};
    for (int64_t i = 0; i < kGroupSize; ++i) group[i] = values.data()[first + i] * inverseUnit;
    const float extreme = extremeOf(group);
    Tries tried{};
    Tries inverses{};
    for (size_t t = 0; t < kTries; ++t) {
      // The sign puts the extreme on the negative side, where there is one integer more.
      const float wanted = std::abs(extreme) / reaches[t] + (t == 0 ? 0.5F : 0);
      tried[t] = std::copysign(roundWithin(wanted, 1, kLargestScale), -extreme);
      inverses[t] = 1 / tried[t];
    }
    Tries errors{};
    for (int64_t i = 0; i < kGroupSize; ++i) {
      const float weight = group[i];
      const float importance = inputs_[first + i];
      for (size_t t = 0; t < kTries; ++t) {
        const float error = weight - tried[t] * roundWithin(weight * inverses[t], -half, half - 1);
        errors[t] += importance * error * error;
      }
    }
    const size_t best = std::min_element(errors.begin(), errors.end()) - errors.begin();
    for (const float weight : group) {
      *integers++ = static_cast<int8_t>(roundWithin(weight * inverses[best], -half, half - 1));
    }
    *scales++ = static_cast<int8_t>(tried[best]);
    row.error += errors[best];
  }
  row.error *= static_cast<double>(row.unit) * row.unit;
  return row;
}

std::optional<WeightedQuantizer::Trial> WeightedQuantizer::tryEachWidth() const {
  const int64_t stride = std::max<int64_t>(rows_.count() / kSampledRows, 1);
  std::vector<double> energies(rows_.count());
  std::vector<ForEachWidth> errors(llvm::divideCeil(rows_.count(), stride));
  rows_.forEach(kGroupSize, [&](int64_t row, ArrayRef<float> values, int8_t* integers) {
    const auto weighedSquare = [](double weight, double by) { return weight * weight * by; };
    energies[row] = std::inner_product(values.begin(), values.end(), inputs_.begin(), 0.0,
                                       std::plus<>(), weighedSquare);
    if (row % stride != 0 || !std::isfinite(energies[row])) return;
    std::vector<int8_t> scales(groups());
    for (unsigned bits = kLeastBits; bits <= kMostBits; ++bits) {
      errors[row / stride][bits - kLeastBits] =
          roundRow(values, bits, integers, scales.data()).error;
    }
  });

  Trial trial;
  double sampled = 0;
  for (int64_t row = 0; row < rows_.count(); ++row) {
    trial.energy += energies[row] * inputUnit_ * (knowsImportance() ? outputs_[row] : 1);
    if (row % stride != 0) continue;
    sampled += energies[row];
    for (auto [total, error] : llvm::zip(trial.errors, errors[row / stride])) total += error;
  }
  if (!std::isfinite(trial.energy)) return std::nullopt;
  for (unsigned bits = kLeastBits; bits <= kMostBits; ++bits) {
    // If the sample holds only zeros, each bit is taken to halve the error, as it usually does.
    double& error = trial.errors[bits - kLeastBits];
    error = sampled > 0 ? error / sampled : std::ldexp(2.0, -2 * static_cast<int>(bits));
  }
  return trial;
}

QuantizedWeight WeightedQuantizer::quantize(unsigned bits) const {
  const auto length = static_cast<int64_t>(llvm::alignTo(rows_.length(), 8));
  QuantizedWeight result{{narrowInteger(bits), {rows_.count(), length}},
                         {DType::I8, {rows_.count(), groups()}},
                         {DType::F32, {rows_.count()}}};
  uint8_t* bytes = result.values.mutableBytes().data();
  auto* scales = reinterpret_cast<int8_t*>(result.scales.mutableBytes().data());
  rows_.forEach(kGroupSize, [&](int64_t row, ArrayRef<float> values, int8_t* integers) {
    result.units.set(row, roundRow(values, bits, integers, scales + row * groups()).unit);
    packFields(integers, length, bits, bytes + row * length / 8 * bits);
  });
  return result;
}

}  // namespace vkc
