// What is known of the values that a tensor holds, from which its precision is chosen.
#pragma once

#include <cstdint>
#include <optional>

namespace vkc {

class Tensor;

/// Of the finite elements of a floating tensor, over every sample. graph.fbs has the same table.
struct Statistics {
  /// The largest magnitude.
  double largest = 0;
  /// The root mean square of those that are not zero, in the sample where that is least.
  double rms = 0;
  /// The standard deviation along the last axis that has several elements, likewise.
  double spread = 0;
  /// The least magnitude but zero.
  double least = 0;
  /// The share that is not zero.
  double density = 1;
  /// Every element is an integer.
  bool whole = false;

  static Statistics of(const Tensor& tensor);
};

/// Of a tensor that is sometimes like `a`, and sometimes like `b`.
Statistics join(const Statistics& a, const Statistics& b);

/// Why a tensor must not be stored as halves.
enum class Hazard : uint8_t {
  None,
  /// It comes near the largest half.
  Overflow,
  /// It comes near the subnormals, which some GPUs flush to zero.
  Underflow,
  /// It carries integers that may pass 2048, where halves start to skip them.
  Integers,
  /// What reads it magnifies its rounding, as a difference of near neighbours or a sine does.
  Magnified,
  /// It is on the way from a state to that state's next value.
  Feedback,
  /// It is a running total, of a scatter or a scan.
  Accumulation,
};

/// Fusion changes neither a node's operands nor its accumulator, only how they are reached, so all
/// of this outlives it. A node that absorbs another takes that one's `values` and `hazard`.
struct Evidence {
  /// Of the stored elements, as they were seen on sample inputs.
  std::optional<Statistics> values;

  // Set by find_hazards.
  Hazard hazard = Hazard::None;
  /// Contract and Attention: an operand has a hazard.
  bool unfitFactors = false;
  /// Contract and Attention: of the partial sums, if enough is known to take them in halves.
  std::optional<Statistics> sums;
};

/// Of a node that has the elements of both.
Evidence join(const Evidence& a, const Evidence& b);

}  // namespace vkc
