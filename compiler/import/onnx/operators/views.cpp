// Operators that move elements by position alone.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

/// A position from data needs no bounds of the user's, since a slice clamps it.
constexpr Range kAnyPosition = {-(1 << 30), 1 << 30};

Value reshapeTo(const Operation& n) {
  Shape shape = n.sizes(1);
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !n.flag("allowzero")) shape[axis] = n[0].size(axis);
  }
  return reshape(n[0], shape);
}

Value flattenAtAxis(const Operation& n) {
  const ArrayRef<IntExpr> shape = n[0].shape();
  const int64_t given = n.integer("axis", 1);
  const size_t axis = given == n[0].rank() ? given : n[0].axis(given);
  return reshape(n[0],
                 {elementCount(shape.take_front(axis)), elementCount(shape.drop_front(axis))});
}

Value squeeze(const Operation& n) {
  Value x = n[0];
  Sizes axes = n.integers("axes", 1);
  for (int64_t& axis : axes) axis = x.axis(axis);
  for (int64_t axis = x.rank(); axis-- > 0;) {
    const IntExpr size = x.size(axis);
    if (axes.empty() ? size == 1 : llvm::is_contained(axes, axis)) {
      n.b.requireEqual(size, 1, "an axis that is squeezed must have the size 1");
      x = pick(x, axis, 0);
    } else if (axes.empty()) {
      n.b.require(max(size - 2, -size),
                  "a Squeeze with no axes would change the rank when a dynamic size is 1; fix that "
                  "size with --dim NAME=1");
    }
  }
  return x;
}

Value unsqueezeAxes(const Operation& n) {
  Value x = n[0];
  Sizes axes = n.integers("axes", 1);
  for (int64_t& axis : axes) axis = lowering::wrapAxis(axis, x.rank() + axes.size());
  std::sort(axes.begin(), axes.end());
  for (const int64_t axis : axes) x = unsqueeze(x, axis);
  return x;
}

Value transposeAxes(const Operation& n) {
  const Sizes axes = axesFrom(0, n[0].rank());
  return permute(n[0], n.has("perm") ? n.integers("perm") : Sizes(axes.rbegin(), axes.rend()));
}

/// Unlike PyTorch's, it broadcasts both ways.
Value expandTo(const Operation& n) {
  Shape shape = n.sizes(1);
  if (std::ssize(shape) < n[0].rank()) shape.insert(shape.begin(), n[0].rank() - shape.size(), 1);
  for (auto [wanted, present] : llvm::zip(llvm::reverse(shape), llvm::reverse(n[0].shape()))) {
    if (wanted == 1) wanted = present;
  }
  return expand(n[0], shape);
}

Values split(const Operation& n) {
  const unsigned axis = n[0].axis(n.integer("axis", 0));
  const IntExpr whole = n[0].size(axis);
  Shape lengths = n.sizes("split", 1, Range{0, whole.max()});
  if (lengths.empty()) {
    const IntExpr each = ceilDiv(whole, n.outputCount());
    for (int64_t i = 0; i < n.outputCount(); ++i)
      lengths.push_back(max(min(each, whole - each * i), 0));
  }
  return n.b.callForMany("aten.split_with_sizes", {n[0], lengths, axis},
                         std::vector<DType>(lengths.size(), n[0].dtype()));
}

Value sliceAxes(const Operation& n) {
  const Shape starts = n.sizes("starts", 1, kAnyPosition);
  const Shape ends = n.sizes("ends", 2, kAnyPosition);
  const Sizes axes =
      n.has(3) || n.has("axes") ? n.integers("axes", 3) : axesFrom(0, std::ssize(starts));
  const Sizes steps = n.has(4) ? n.integers(4) : Sizes(starts.size(), 1);
  refuseUnless(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "its starts, ends, axes and steps differ in length");
  Value x = n[0];
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t longest = std::max<int64_t>(x.size(axes[i]).max(), 1);
    const int64_t step = std::clamp(steps[i], -longest, longest);
    // Position p of an axis is position -1 - p of its mirror image.
    x = step >= 0 ? slice(x, axes[i], starts[i], ends[i], step)
                  : slice(flip(x, axes[i]), axes[i], -1 - starts[i], -1 - ends[i], -step);
  }
  return x;
}

/// Pads one axis with its own elements.
Value padFromInside(Value x, unsigned axis, const IntExpr& before, const IntExpr& after,
                    StringRef mode) {
  x = slice(x, axis, max(-before, 0), x.size(axis) - max(-after, 0));
  const IntExpr size = x.size(axis);
  const Shape amounts =
      joined(Shape(2 * (x.rank() - 1 - axis), 0), {max(before, 0), max(after, 0)});
  if (mode == "edge") return x.call("aten.replication_pad1d", {amounts});
  if (mode == "reflect" && !provablyAtMost(size, max(before, after)))
    return x.call("aten.reflection_pad1d", {amounts});
  const Value position = x.builder->arange(size + max(before, 0) + max(after, 0)) - max(before, 0);
  if (mode == "wrap") return take(x, axis, position.call("aten.remainder.Scalar", {size}));
  const IntExpr period = max(size * 2 - 2, 1);
  const Value phase = position.call("aten.remainder.Scalar", {period});
  return take(x, axis, where(phase < size, phase, phase * -1 + period));
}

Value padAxes(const Operation& n) {
  Value x = n[0];
  const Shape pads = n.sizes("pads", 1);
  const Sizes axes = n.has(3) ? n.integers(3) : axesFrom(0, x.rank());
  refuseUnless(pads.size() == 2 * axes.size(), "it needs two amounts for each axis");
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[x.axis(axes[i])] = pads[i];
    after[x.axis(axes[i])] = pads[axes.size() + i];
  }
  const StringRef mode = n.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    if (!n.has(2) || elementCount(n[2].shape()) == 0)
      return pad(x, before, after, n.real("value", 0));
    if (const Tensor value = n.b.constantOf(n[2])) return pad(x, before, after, numberIn(value));
    const Value isInside = pad(n.b.full(x.shape(), true, DType::Bool), before, after);
    return where(isInside, pad(x, before, after), reshape(n[2], {}));
  }
  for (unsigned axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] != 0 || after[axis] != 0)
      x = padFromInside(x, axis, before[axis], after[axis], mode);
  }
  return x;
}

Value centerCropPad(const Operation& n) {
  const Value& x = n[0];
  const Shape sizes = n.sizes(1);
  const Sizes axes = n.has("axes") ? n.integers("axes") : axesFrom(0, x.rank());
  refuseUnless(sizes.size() == axes.size(), "it needs a size for each axis");
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const unsigned axis = x.axis(axes[i]);
    const IntExpr added = sizes[i] - x.size(axis);
    before[axis] = floorDiv(max(added, 0), 2) - floorDiv(max(-added, 0), 2);
    after[axis] = added - before[axis];
  }
  return pad(x, before, after);
}

int64_t blockSize(const Operation& n) {
  const int64_t block = n.integer("blocksize");
  refuseUnless(n[0].rank() == 4 && block > 0 && block < 1 << 15,
               "it needs images and a positive block size");
  return block;
}

Value depthToSpace(const Operation& n) {
  const int64_t block = blockSize(n);
  const Shape& in = n[0].shape();
  const IntExpr depth = floorDiv(in[1], block * block);
  const Value spread =
      n.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? permute(reshape(n[0], {in[0], block, block, depth, in[2], in[3]}), {0, 3, 4, 1, 5, 2})
          : permute(reshape(n[0], {in[0], depth, block, block, in[2], in[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(spread, {in[0], depth, in[2] * block, in[3] * block});
}

Value spaceToDepth(const Operation& n) {
  const int64_t block = blockSize(n);
  const Shape& in = n[0].shape();
  const IntExpr rows = floorDiv(in[2], block);
  const IntExpr columns = floorDiv(in[3], block);
  const Sizes order =
      n.choice("mode", {"DCR", "CRD"}) == "DCR" ? Sizes{0, 3, 5, 1, 2, 4} : Sizes{0, 1, 3, 5, 2, 4};
  const Value blocks = reshape(n[0], {in[0], in[1], rows, block, columns, block});
  return reshape(permute(blocks, order), {in[0], in[1] * block * block, rows, columns});
}

Value triangle(const Operation& n) {
  const Value& x = n[0];
  const Value above = n.b.arange(x.size(-1)) - unsqueeze(n.b.arange(x.size(-2)), 1);
  const std::optional<IntExpr> offset = n.has(1) ? n.b.elementOf(reshape(n[1], {}), 0) : IntExpr(0);
  const bool isUpper = n.flag("upper", true);
  if (offset) return x.call(isUpper ? "aten.triu" : "aten.tril", {*offset});
  return where(isUpper ? above >= n[1] : above <= n[1], x, 0);
}

}  // namespace

void addViews(OperatorTable& table) {
  for (OperatorTable::Entry* entry :
       {&table.add("Reshape", reshapeTo), &table.add("Flatten", flattenAtAxis),
        &table.add("Squeeze", squeeze, "With no axes, a run fails if a dynamic size is 1."),
        &table.add("Unsqueeze", unsqueezeAxes), &table.add("Transpose", transposeAxes),
        &table.add("Expand", expandTo), &table.add("Split", split), &table.add("Slice", sliceAxes),
        &table.add("Concat",
                   [](const Operation& n) { return join(n.tensors(), n.integer("axis")); }),
        &table.add("Tile",
                   [](const Operation& n) { return n[0].call("aten.repeat", {n.sizes(1)}); }),
        &table.add("Pad", padAxes), &table.add("DepthToSpace", depthToSpace),
        &table.add("SpaceToDepth", spaceToDepth)}) {
    entry->storage = OperatorTable::MovesFirstInput;
  }
  table.add("CenterCropPad", centerCropPad);
  table.add("Trilu", triangle);
}

}  // namespace vkc::onnx
