// What halves can hold, with the margins that the choice of precision leaves.
#pragma once

#include <algorithm>

#include "compiler/ir/core/half.h"
#include "compiler/ir/core/statistics.h"

namespace vkc {

/// Other inputs may give values this many times those of the samples.
constexpr double kHeadroom = 16;
constexpr double kLargestSample = kLargestF16 / kHeadroom;
/// Halves hold every integer up to this.
constexpr double kLargestExactInteger = 2048;
/// A GPU may flush anything smaller to zero.
constexpr double kLeastNormalF16 = 0x1p-14;
/// That flush costs normally distributed values of this size 0.3% of their norm.
constexpr double kLeastRms = 32 * kLeastNormalF16;

inline bool hasOutliers(const Statistics& seen) { return seen.largest > 8 * seen.rms; }

/// A bound on a sum of `count` products, in which the largest of `a` meets the largest of `b` once
/// and usual elements of `b` otherwise.
inline double boundOnSum(const Statistics& a, const Statistics& b, double count) {
  return a.largest * (b.largest + (count - 1) * b.rms);
}

inline bool fitsHalves(const PartialSums& sums) {
  return sums.largest <= kLargestSample && sums.typical >= kLeastRms / 2;
}

}  // namespace vkc
