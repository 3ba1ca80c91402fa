// What is known of the values that a tensor holds, from which its precision is chosen.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

namespace vkc {

class Tensor;
struct Importance;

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

/// What a kernel would hold in halves if it multiplied and added in them.
struct PartialSums {
  /// A bound on a run of products.
  double largest = 0;
  /// The size of a usual product, or 1 if no output would miss those that vanish.
  double typical = 0;
};

/// Fusion changes neither a node's operands nor its accumulator, only how they are reached, so all
/// of this outlives it. A node that absorbs another takes that one's `values` and `hazard`.
struct Evidence {
  /// Of the stored elements, as they were seen on sample inputs. find_hazards adds a constant's.
  std::optional<Statistics> values;

  // Set by find_hazards.
  Hazard hazard = Hazard::None;
  /// Contract and Attention: an operand must not be rounded to halves.
  bool unfitFactors = false;
  /// Contract and Attention: absent if they are unknown, or need more digits than halves have.
  std::optional<PartialSums> sums;

  /// Of a weight, if the exporter measured it. It guides quantisation.
  std::shared_ptr<const Importance> importance;
};

/// Of a node that has the elements of both.
Evidence join(const Evidence& a, const Evidence& b);

}  // namespace vkc
