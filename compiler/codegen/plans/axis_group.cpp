#include "compiler/codegen/plans/axis_group.h"

#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

Shape countsOf(const AxisGroup& group) {
  Shape counts;
  for (const Axis& axis : group.axes) counts.push_back(axis.extent);
  if (!counts.empty()) counts.back() = ceilDiv(counts.back(), group.width);
  return counts;
}

/// Notes each n for which `index` holds `coordinate / n`.
void collectDivisors(const IntExpr& index, const IntExpr& coordinate, std::vector<int64_t>& found) {
  for (const IntExpr::Term& term : index.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (atom->isLeaf()) continue;
      if (atom->kind == Atom::FloorDiv && atom->a == coordinate && atom->b.isConstant()) {
        found.push_back(atom->b.offset());
      }
      collectDivisors(atom->a, coordinate, found);
    }
  }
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

Indices pointAt(const Node& node,
                std::initializer_list<std::pair<const AxisGroup&, IntExpr>> positions) {
  Indices point(node.rank() + node.inner.size());
  for (const auto& [group, position] : positions) group.advance(point, position);
  return point;
}

Expr isLive(const Node& node, const Indices& point, unsigned axis) {
  return nonNegative(extentOf(node, axis) - 1 - point[axis]);
}

bool isSameInEveryLane(const Node& node, const Expr& expr, const AxisGroup& group) {
  Indices point = coordinatesOf(node.iterationSpace());
  auto lane = static_cast<unsigned>(point.size());
  const Axis& axis = group.axes.back();
  point[axis.id] = IntExpr::coordinate(axis.id, ceilDiv(axis.extent, group.width)) * group.width +
                   IntExpr::coordinate(lane, group.width);
  return !dependsOn(reindex(expr, point), lane);
}

int64_t groupSize(const Node& node, ArrayRef<Expr> roots, unsigned axis) {
  Indices point = coordinatesOf(node.iterationSpace());
  std::vector<int64_t> divisors;
  for (const Expr& root : roots) {
    walk(root, [&](const Expr& expr) {
      for (const IntExpr& index : expr->indices) collectDivisors(index, point[axis], divisors);
    });
  }
  if (divisors.empty()) return 1;
  int64_t size = *std::min_element(divisors.begin(), divisors.end());
  if (mod(node.shape[axis], size) != 0) return 1;
  const AxisGroup runs = groupOf(node, {}, axis, static_cast<unsigned>(size));
  auto holds = [&](const Expr& root) { return isSameInEveryLane(node, root, runs); };
  return llvm::all_of(roots, holds) ? size : 1;
}

}  // namespace vkc
