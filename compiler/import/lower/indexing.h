// Indices that come from data, for the gathers and the scatters.
#pragma once

#include "compiler/import/builder.h"

namespace vkc::lowering {

/// A tensor of positions along one axis. Making it adds the check that PyTorch makes.
class IndexTensor {
 public:
  enum Sign : uint8_t { NonNegative, NegativeCountsFromEnd };

  IndexTensor(Builder& b, const Value& positions, IntExpr extent, Sign sign);

  const Shape& shape() const { return positions_.shape(); }
  /// The position at `indices` of a shape to which it is broadcast; always within the extent.
  IntExpr at(const Indices& indices, Lookups& lookups) const;
  /// True if it is known to hold no position twice.
  bool isUnique() const;

 private:
  Value positions_;
  IntExpr extent_;
  /// Set if the positions follow from the coordinates, and are known to be in range.
  std::optional<IntExpr> formula_;
  Sign sign_;
};

/// `x[None, i, j]`: a tensor indexed by a list of tensors, in which a false one skips an axis.
class AdvancedIndex {
 public:
  AdvancedIndex(Builder& b, const Value& x, ArrayRef<Value> indices);

  /// The shape of the selection.
  const Shape& shape() const { return shape_; }
  /// The element of the tensor that stands at `indices` of the selection.
  Expr elementAt(const Indices& indices) const;
  bool isUnique() const;

 private:
  Value x_;
  /// For each axis of the tensor.
  std::vector<std::optional<IndexTensor>> indices_;
  Shape shape_;
  /// Where the broadcast shape of the indices stands in the selection.
  unsigned firstIndexedAxis_ = 0;
  unsigned indexedRank_ = 0;
};

/// Whether the entry at `position`, which refers to `lookups`, comes before element `at`.
using Precedes =
    llvm::function_ref<Expr(const Indices& at, const IntExpr& position, Lookups& lookups)>;

/// For each element of `shape`, how many of `count` sorted entries come before it.
Value binarySearch(Builder& b, DType dtype, const Shape& shape, const IntExpr& count,
                   Precedes precedes);

/// The element of `x` at `indices`, but along `axis` at the position that `positions` holds there.
Expr gatherElement(const Value& x, unsigned axis, const IndexTensor& positions,
                   const Indices& indices);

}  // namespace vkc::lowering
