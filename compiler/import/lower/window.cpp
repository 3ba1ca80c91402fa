#include "compiler/import/lower/window.h"

namespace vkc::lowering {

Shape Window::placements(Builder& b, ArrayRef<IntExpr> extents, bool ceilMode) const {
  Shape counts;
  for (unsigned axis = 0; axis < rank(); ++axis) {
    b.require(min(stride[axis], dilation[axis]) - 1, "strides and dilations must be positive");
    const IntExpr room = extents[axis] + padding[axis] * 2 - span(axis);
    IntExpr count = (ceilMode ? ceilDiv(room, stride[axis]) : floorDiv(room, stride[axis])) + 1;
    // A window may not start in the padding at the far end.
    if (ceilMode) count = min(count, ceilDiv(extents[axis] + padding[axis], stride[axis]));
    b.require(count - 1, "the input is smaller than the window");
    counts.push_back(count);
  }
  return counts;
}

Tap Window::reach(ArrayRef<IntExpr> at, ArrayRef<IntExpr> offset, ArrayRef<IntExpr> extents) const {
  Tap tap{{}, boolLiteral(true)};
  for (unsigned axis = 0; axis < rank(); ++axis) {
    tap.position.push_back(at[axis] * stride[axis] + offset[axis] * dilation[axis] - padding[axis]);
    tap.isInside = tap.isInside & inRange(tap.position.back(), extents[axis]);
  }
  return tap;
}

Tap Window::reachedFrom(ArrayRef<IntExpr> position, ArrayRef<IntExpr> offset,
                        ArrayRef<IntExpr> placements) const {
  Tap tap{{}, boolLiteral(true)};
  for (unsigned axis = 0; axis < rank(); ++axis) {
    const IntExpr start = position[axis] + padding[axis] - offset[axis] * dilation[axis];
    tap.position.push_back(floorDiv(start, stride[axis]));
    tap.isInside = tap.isInside & inRange(start, placements[axis] * stride[axis]) &
                   nonNegative(-mod(start, stride[axis]));
  }
  return tap;
}

}  // namespace vkc::lowering
