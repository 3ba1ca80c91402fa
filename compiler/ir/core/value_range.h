// Range analysis: bounds that hold for every input, at every size.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/ir/core/node.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {

/// What is proved of a value. A GPU's approximate operators may stray a few last places beyond it.
struct ValueRange {
  /// Inclusive bounds on the value wherever it is finite, so a mask of 0 and minus infinity is in
  /// [0, 0]. A Float of which nothing is known has those of binary32. A Bool is 0 or 1.
  double min = 0;
  double max = 0;
  /// Every finite value is a whole number.
  bool whole = true;
  /// It is never infinite or NaN.
  bool finite = true;

  double magnitude() const { return std::max(-min, max); }
  bool within(double least, double greatest) const { return min >= least && max <= greatest; }
  bool fitsInt32() const { return within(INT32_MIN, INT32_MAX); }

  /// Every value of a type.
  static ValueRange of(DType dtype);
  /// The elements of a tensor, by reading them all.
  static ValueRange of(const Tensor& data);
};

/// A range that holds both.
ValueRange join(const ValueRange& a, const ValueRange& b);

/// Works on demand and remembers each node, so all the questions about a function take time linear
/// in its nodes and constants. A node must not change or be freed once it has been looked at.
///
/// An input or a state may hold any value of its type that fits in 32 bits.
class ValueRanges {
 public:
  /// The elements of `node`, before they are rounded to halves if it stores those.
  ValueRange of(const Node& node);
  /// Any part of the operands or the result of `node`, its accumulators included.
  ValueRange of(const Expr& expr, const Node& node);
  /// States what is known from elsewhere. Call it before asking about the node or its users.
  void assume(const Node& node, const ValueRange& range) { nodes_[&node] = range; }

 private:
  class Inference;

  ValueRange solve(const Node& node, const Expr& expr);

  llvm::DenseMap<const Node*, ValueRange> nodes_;
  /// The parts of the node that was last asked about, each with a handle that keeps it alive.
  const Node* current_ = nullptr;
  llvm::DenseMap<const ExprNode*, std::pair<Expr, ValueRange>> parts_;
};

/// The update of a Scatter as `combiner` of the current element and `incoming`.
struct ScatterUpdate {
  /// Absent if `incoming` replaces the element.
  std::optional<Combiner> combiner;
  Expr incoming;
};

/// Absent if the update has no such form.
std::optional<ScatterUpdate> matchScatterUpdate(const Node& scatter);

}  // namespace vkc
