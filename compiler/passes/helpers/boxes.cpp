#include "compiler/passes/helpers/boxes.h"

#include <algorithm>

#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/value_range.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// A position that is computed in floats, as an interpolation's is, has bounds too.
Range rangeOf(const IntExpr& index, const Expr& load, const Node& reader) {
  if (!index.hasLookups()) return index.range();
  ValueRanges ranges;
  for (const Node* input : reader.inputs()) ranges.assume(*input, ValueRange::of(input->dtype));
  const auto bounded = [&](const Atom& atom) -> std::optional<IntExpr> {
    if (atom.kind != Atom::Lookup) return std::nullopt;
    const ValueRange values = ranges.of(load->operands[atom.id], reader);
    // A GPU may round it to the next one.
    const auto clamped = [&](double value, int64_t least) {
      return static_cast<int64_t>(std::max(std::min(value, static_cast<double>(least)), 0.0));
    };
    const int64_t first = clamped(values.min - 1, atom.a.range().min - 1);
    const int64_t last = clamped(values.max + 1, atom.a.max() - 1);
    return IntExpr::lookup(atom.id, last - first + 1) + first;
  };
  return index.substitute(bounded).range();
}

}  // namespace

Box wholeOf(const Node& node) {
  Box box;
  for (const IntExpr& extent : node.shape) box.push_back({0, extent.max() - 1});
  return box;
}

std::optional<Box> intersect(const Box& a, const Box& b) {
  Box box;
  for (auto [x, y] : llvm::zip(a, b)) {
    box.push_back({std::max(x.min, y.min), std::min(x.max, y.max)});
    if (box.back().min > box.back().max) return std::nullopt;
  }
  return box;
}

Box unite(const Box& a, const Box& b) {
  Box box;
  for (auto [x, y] : llvm::zip(a, b))
    box.push_back({std::min(x.min, y.min), std::max(x.max, y.max)});
  return box;
}

Shape shapeIn(const Shape& shape, const Box& box) {
  Shape part;
  for (auto [extent, range] : llvm::zip(shape, box)) {
    part.push_back(max(min(extent - range.min, range.max - range.min + 1), 0));
  }
  return part;
}

Indices intoBox(Indices indices, const Box& box) {
  for (auto [index, range] : llvm::zip(indices, box)) index = index - range.min;
  return indices;
}

Indices outOfBox(Indices indices, const Box& box) {
  for (auto [index, range] : llvm::zip(indices, box)) index = index + range.min;
  return indices;
}

bool canCut(const Node& node, unsigned axis) {
  switch (node.primitive) {
    case Primitive::Map:
    case Primitive::Reduce:
    case Primitive::Contract:
    case Primitive::Dots:
    case Primitive::Normalize:
    case Primitive::Scan:
      return !llvm::is_contained(node.axes, axis);
    case Primitive::Attention:
      return axis + 1 < node.rank();
    default:
      return false;
  }
}

Node cut(const Node& node, const Box& box) {
  Node part = node;
  part.shape = shapeIn(node.shape, box);
  part.placement = {};
  part.layout.reset();
  if (part.shape == node.shape) return part;
  const Indices point = outOfBox(coordinatesOf(part.iterationSpace()), box);
  part.updateExprs([&](const Expr& root) { return reindex(root, point); });
  if (part.visibleKeys) part.visibleKeys = part.visibleKeys->at(point);
  return part;
}

std::optional<Box> boxRead(const Node& reader, const Node& source) {
  std::optional<Box> all;
  for (const Expr& load : reader.loads()) {
    if (load->source != &source) continue;
    Box reached;
    for (const IntExpr& index : load->indices) reached.push_back(rangeOf(index, load, reader));
    if (const std::optional<Box> box = intersect(reached, wholeOf(source))) {
      all = all ? unite(*all, *box) : *box;
    }
  }
  return all;
}

uint64_t bytesOf(const Node& node) {
  const bool isDense =
      node.primitive == Primitive::Input || node.placement.space == Placement::Output;
  const Layout layout = isDense ? Layout{Storage::Dense} : tightestLayout(node);
  return Geometry(node.dtype, node.shape, layout).byteSize();
}

}  // namespace vkc
