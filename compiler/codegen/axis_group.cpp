#include "compiler/codegen/axis_group.h"

#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

Shape countsOf(const AxisGroup& group) {
  Shape counts;
  for (const Axis& axis : group.axes) counts.push_back(axis.extent);
  if (!counts.empty()) counts.back() = ceilDiv(counts.back(), group.width);
  return counts;
}

const IntExpr& extentOf(const Node& node, unsigned axis) {
  return axis < node.rank() ? node.shape[axis] : node.inner[axis - node.rank()];
}

}  // namespace

IntExpr AxisGroup::count() const { return elementCount(countsOf(*this)); }

void AxisGroup::advance(Indices& point, const IntExpr& position) const {
  Indices digits = unflatten(position, countsOf(*this));
  if (!digits.empty()) digits.back() = digits.back() * width;
  for (auto [axis, digit] : llvm::zip(axes, digits)) {
    point[axis.id] = point[axis.id] + digit * axis.stride;
  }
}

std::vector<Indices> AxisGroup::lanes(const Indices& point) const {
  std::vector<Indices> points{point};
  int64_t count = axes.empty() ? 1 : std::min<int64_t>(width, axes.back().extent.max());
  for (int64_t lane = 1; lane < count; ++lane) {
    points.push_back(point);
    points.back()[vectorAxis()] = point[vectorAxis()] + lane;
  }
  return points;
}

AxisGroup groupOf(const Node& node, ArrayRef<unsigned> ids, std::optional<unsigned> vectorAxis,
                  unsigned width) {
  AxisGroup group;
  for (unsigned id : ids) {
    if (id != vectorAxis) group.axes.push_back({id, extentOf(node, id)});
  }
  if (vectorAxis) {
    group.axes.push_back({*vectorAxis, extentOf(node, *vectorAxis)});
    group.width = width;
  }
  return group;
}

AxisGroup resultVectors(const Node& node, ArrayRef<unsigned> except) {
  std::vector<unsigned> ids;
  for (unsigned id = 0; id < node.rank(); ++id) {
    if (!llvm::is_contained(except, id)) ids.push_back(id);
  }
  unsigned packed = node.layout->packedAxis;
  if (!llvm::is_contained(ids, packed)) return groupOf(node, ids);
  return groupOf(node, ids, packed);
}

std::vector<unsigned> innerAxes(const Node& node) {
  std::vector<unsigned> ids;
  for (unsigned i = 0; i < node.inner.size(); ++i) {
    if (node.inner[i] != 1) ids.push_back(node.rank() + i);
  }
  return ids;
}

Indices pointAt(const Node& node,
                std::initializer_list<std::pair<const AxisGroup&, IntExpr>> positions) {
  Indices point(node.rank() + node.inner.size());
  for (const auto& [group, position] : positions) group.advance(point, position);
  return point;
}

Expr isLive(const Node& node, const Indices& point, unsigned axis) {
  return nonNegative(extentOf(node, axis) - 1 - point[axis]);
}

}  // namespace vkc
