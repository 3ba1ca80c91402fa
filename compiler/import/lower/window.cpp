#include "compiler/import/lower/window.h"

#include <numeric>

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

int64_t Window::period(unsigned axis) const {
  const bool isRegular = isStatic({size[axis], stride[axis], dilation[axis]}) &&
                         std::gcd(stride[axis].offset(), dilation[axis].offset()) == 1;
  return isRegular ? std::max<int64_t>(stride[axis].offset(), 1) : 1;
}

IntExpr Window::phase(unsigned axis, const IntExpr& position) const {
  const int64_t modulus = period(axis);
  if (modulus == 1) return 0;
  int64_t inverse = 1;
  while (mod(dilation[axis] * inverse, modulus) != 1) ++inverse;
  return mod(mod(position + padding[axis], modulus) * inverse, modulus);
}

Indices Window::offsetsAt(ArrayRef<IntExpr> position, ArrayRef<IntExpr> steps) const {
  Indices offsets;
  for (unsigned axis = 0; axis < rank(); ++axis) {
    offsets.push_back(phase(axis, position[axis]) + steps[axis] * period(axis));
  }
  return offsets;
}

Tap Window::reachedFrom(ArrayRef<IntExpr> position, ArrayRef<IntExpr> steps,
                        ArrayRef<IntExpr> placements) const {
  Tap tap{{}, boolLiteral(true)};
  for (unsigned axis = 0; axis < rank(); ++axis) {
    const IntExpr padded = position[axis] + padding[axis];
    if (stride[axis] == period(axis)) {
      tap.position.push_back(floorDiv(padded, stride[axis]) -
                             floorDiv(phase(axis, position[axis]) * dilation[axis], stride[axis]) -
                             steps[axis] * dilation[axis]);
      tap.isInside = tap.isInside & inRange(tap.position.back(), placements[axis]);
      continue;
    }
    const IntExpr start = padded - steps[axis] * dilation[axis];
    tap.position.push_back(floorDiv(start, stride[axis]));
    tap.isInside = tap.isInside & inRange(start, placements[axis] * stride[axis]) &
                   nonNegative(-mod(start, stride[axis]));
  }
  return tap;
}

}  // namespace vkc::lowering
