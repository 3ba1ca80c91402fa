// How large each floating value is, from the samples' statistics and from range analysis.
#pragma once

#include <optional>

#include "compiler/ir/core/value_range.h"
#include "compiler/passes/helpers/feedback.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {

struct Magnitude {
  /// Measured, or else estimated from what was. Zeros alone say nothing, so `rms` is never 0.
  std::optional<Statistics> seen;
  /// It may pass the largest half whatever the samples showed, as a mask or a counter may.
  bool unbounded = false;
  /// Nothing was seen of it, and it has been multiplied by a number that halves would lose.
  bool shrunk = false;
  /// How large the integers that are added into it may get.
  double integers = 0;

  /// Zero if it is not known.
  double rms() const { return seen ? seen->rms : 0; }
};

class Magnitudes {
 public:
  /// Each floating constant must have its statistics.
  Magnitudes(const Function& function, const Feedback& feedback);

  const Magnitude& of(const Node& node) const { return nodes_[node.id]; }
  /// Any part of the operands or the result of `node`.
  Magnitude of(const Expr& expr, const Node& node);

  ValueRange proved(const Node& node) { return ranges_.of(node); }
  ValueRange proved(const Expr& expr, const Node& node) { return ranges_.of(expr, node); }

 private:
  Magnitude ofNode(const Node& node, const Feedback& feedback);
  Magnitude ofOperator(const Expr& expr, const Node& node);
  Magnitude ofAccumulator(const Node& node);

  ValueRanges ranges_;
  std::vector<Magnitude> nodes_;
  llvm::DenseMap<std::pair<const Node*, const ExprNode*>, Magnitude> parts_;
};

/// The extents along which `node` combines its operands.
Shape combinedExtents(const Node& node);

/// Whether `node` is a running total: a scan or a scatter that adds or multiplies.
bool accumulates(const Node& node);

}  // namespace vkc
