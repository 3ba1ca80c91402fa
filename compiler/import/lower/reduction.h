// Reductions over some axes of a tensor, which the norms build on too.
#pragma once

#include "compiler/import/builder.h"

namespace vkc::lowering {

/// The iteration space that reduces `axes` of a tensor of `shape`.
struct Reduction {
  Reduction(const Shape& shape, ArrayRef<unsigned> axes, bool keepDims);

  Space space;
  /// The position in the tensor of each point of the space.
  Indices source;

  /// The number of elements that each result combines, as a Float.
  Expr count() const { return floatOf(elementCount(space.innerShape)); }
};

/// The axes [first, end).
std::vector<unsigned> axisRange(unsigned first, unsigned end);

Value meanOf(Builder& b, const Value& x, const Reduction& over, DType dtype);
/// `finish` of the sum of squared distances from `mean`, which has the reduction's shape.
Value spreadOf(Builder& b, const Value& x, const Value& mean, const Reduction& over, DType dtype,
               llvm::function_ref<Expr(const Expr& sumOfSquares)> finish);

}  // namespace vkc::lowering
