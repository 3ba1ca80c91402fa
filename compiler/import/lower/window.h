// The sliding window that convolution and pooling share.
#pragma once

#include "compiler/import/builder.h"

namespace vkc::lowering {

/// A position that a window reaches, and whether it is a real one rather than padding.
struct Tap {
  Indices position;
  Expr isInside;
};

/// Each list has a value for each spatial axis.
struct Window {
  Shape size;
  Shape stride;
  Shape padding;
  Shape dilation;

  unsigned rank() const { return size.size(); }
  /// The extent that it covers along `axis`.
  IntExpr span(unsigned axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  /// The number of its placements over `extents`. With `ceilMode`, the last may overhang.
  Shape placements(Builder& b, ArrayRef<IntExpr> extents, bool ceilMode = false) const;
  /// Where element `offset` of placement `at` lies in `extents`.
  Tap reach(ArrayRef<IntExpr> at, ArrayRef<IntExpr> offset, ArrayRef<IntExpr> extents) const;

  // The inverse. A position is reached by every `period`th element of the window, from the one that
  // is its `phase`, so it is a waste to try the others.
  int64_t period(unsigned axis) const;
  IntExpr phase(unsigned axis, const IntExpr& position) const;
  /// The elements that are `steps` periods past the phases of `position`. They may be past the end.
  Indices offsetsAt(ArrayRef<IntExpr> position, ArrayRef<IntExpr> steps) const;
  /// Which of `placements` has those elements at `position`.
  Tap reachedFrom(ArrayRef<IntExpr> position, ArrayRef<IntExpr> steps,
                  ArrayRef<IntExpr> placements) const;
};

}  // namespace vkc::lowering
