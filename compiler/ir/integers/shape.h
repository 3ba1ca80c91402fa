// Shapes, and the coordinate arithmetic of row-major order.
#pragma once

#include <vector>

#include "compiler/ir/integers/int_expr.h"

namespace vkc {

/// Extents, which may hold symbols but no coordinates.
using Shape = std::vector<IntExpr>;
/// One position for each dimension of a tensor.
using Indices = std::vector<IntExpr>;

IntExpr elementCount(ArrayRef<IntExpr> shape);
/// The largest element count, in a type that an iteration space cannot overflow.
double pointsOf(ArrayRef<IntExpr> shape);
bool isStatic(ArrayRef<IntExpr> shape);
/// Each extent at its upper bound.
std::vector<int64_t> maxExtents(ArrayRef<IntExpr> shape);

/// The coordinates `firstAxis`, `firstAxis + 1`, ... that range over `shape`.
Indices coordinatesOf(ArrayRef<IntExpr> shape, unsigned firstAxis = 0);
/// The row-major position of `indices` in `shape`.
IntExpr flatten(ArrayRef<IntExpr> indices, ArrayRef<IntExpr> shape);
/// The inverse of flatten, for a position that is within the shape.
Indices unflatten(const IntExpr& position, ArrayRef<IntExpr> shape);
/// The element of shape `to` that has the same row-major position as `indices` has in `from`.
Indices reshapeIndices(ArrayRef<IntExpr> indices, ArrayRef<IntExpr> from, ArrayRef<IntExpr> to);
/// Where a tensor of `shape`, broadcast to as many dimensions as `indices` has, is read.
Indices broadcastIndices(ArrayRef<IntExpr> indices, ArrayRef<IntExpr> shape);

/// Prints as [2, s0, 4].
llvm::raw_ostream& operator<<(llvm::raw_ostream& out, const std::vector<IntExpr>& list);

}  // namespace vkc
