// Kernels see a few flat indices (rows, columns, steps); a node has many axes. This maps between.
#pragma once

#include <vector>

#include "compiler/ir/core/queries.h"

namespace vkc {

/// An axis of a node's iteration space, or one digit of it.
struct Axis {
  unsigned id = 0;
  IntExpr extent;
  /// What one step adds to the coordinate.
  int64_t stride = 1;
};

/// Axes that are counted through as one index, the last fastest and `width` elements at a time.
struct AxisGroup {
  std::vector<Axis> axes;
  unsigned width = 1;

  IntExpr count() const;
  /// The last axis. There must be one.
  unsigned vectorAxis() const { return axes.back().id; }
  /// Moves `point` by `position`, which counts through this group.
  void advance(Indices& point, const IntExpr& position) const;
  /// `point` and its neighbours along the last axis, but for those that never exist.
  std::vector<Indices> lanes(const Indices& point) const;
};

/// Axes `ids` of `node`. If `vectorAxis` is given it goes last, whether or not it is among them.
AxisGroup groupOf(const Node& node, ArrayRef<unsigned> ids,
                  std::optional<unsigned> vectorAxis = std::nullopt, unsigned width = 4);

/// The vectors of the result in memory order, leaving out the axes `except`.
AxisGroup resultVectors(const Node& node, ArrayRef<unsigned> except = {});

/// The point of `node`'s iteration space that lies at the given position in each group.
Indices pointAt(const Node& node,
                std::initializer_list<std::pair<const AxisGroup&, IntExpr>> positions);

/// Whether `point` is before the end of `axis`.
Expr isLive(const Node& node, const Indices& point, unsigned axis);

/// Whether `expr` has one value in all the lanes of each vector of `group`.
bool isSameInEveryLane(const Node& node, const Expr& expr, const AxisGroup& group);

/// The n such that `roots` are the same for each aligned run of n along `axis`, as a grouped
/// convolution's input is for the channels of a group. It is 1 if there are no such runs.
int64_t groupSize(const Node& node, ArrayRef<Expr> roots, unsigned axis);

}  // namespace vkc
