// Operators that choose, by position alone, where each element comes from: cat, pad and overwrite.

#include "compiler/import/lower/views.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

/// With its result, such a node needs the four bindings that every device has.
constexpr size_t kMaxJoinedAtOnce = 3;

Value joinFew(Builder& b, ArrayRef<Value> parts, unsigned axis, DType dtype) {
  IntExpr total = 0;
  for (const Value& part : parts) total = total + part.extent(axis);
  return b.map(dtype, replaced(parts[0].shape(), axis, total), [&](const Indices& at) {
    Expr value;
    IntExpr end = total;
    for (const Value& part : llvm::reverse(parts)) {
      const IntExpr start = end - part.extent(axis);
      const Expr element =
          convert(part.at(replaced(at, axis, at[axis] - start)), scalarTypeOf(dtype));
      value = value ? select(nonNegative(end - 1 - at[axis]), element, value) : element;
      end = start;
    }
    return value;
  });
}

Results cat(Builder& b, const Arguments& args) {
  const DType dtype = args.resultType();
  std::vector<Value> parts = args.tensors(0);
  // PyTorch lets a tensor of shape [0] stand beside those of any shape.
  llvm::erase_if(parts, [](const Value& part) { return part.shape() == Shape{0}; });
  if (parts.empty()) return {b.full(dtype, {0}, intLiteral(0))};
  const Value first = parts[0];
  const unsigned axis = args.axis(1, first.rank());
  for (const Value& part : parts)
    b.requireShape(part, replaced(first.shape(), axis, part.extent(axis)));
  llvm::erase_if(parts, [&](const Value& part) { return part.extent(axis) == 0; });
  if (parts.empty()) parts = {first};

  // A tree, which fusion flattens as far as the target's bindings allow.
  while (parts.size() > 1 || parts[0].dtype != dtype) {
    std::vector<Value> longer;
    for (size_t i = 0; i < parts.size(); i += kMaxJoinedAtOnce) {
      const ArrayRef<Value> group =
          ArrayRef<Value>(parts).drop_front(i).take_front(kMaxJoinedAtOnce);
      const bool isDone = group.size() == 1 && group[0].dtype == dtype;
      longer.push_back(isDone ? group[0] : joinFew(b, group, axis, dtype));
    }
    parts = std::move(longer);
  }
  return {parts[0]};
}

/// The amounts before and after each axis. PyTorch lists them from the last axis back.
struct Padding {
  Padding(Builder& b, const Value& x, const Shape& amounts)
      : before(x.rank(), 0), after(x.rank(), 0), shape(x.shape()) {
    refuseUnless(amounts.size() % 2 == 0 && amounts.size() / 2 <= x.rank(),
                 "it needs two amounts for each padded dimension");
    for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
      const unsigned axis = x.rank() - 1 - pair;
      before[axis] = amounts[2 * pair];
      after[axis] = amounts[2 * pair + 1];
      shape[axis] = shape[axis] + before[axis] + after[axis];
      b.require(shape[axis], "negative padding must not remove more than there is");
    }
  }

  bool changes(unsigned axis) const { return before[axis] != 0 || after[axis] != 0; }

  Shape before, after, shape;
};

Results padWithConstant(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Padding padding(b, x, args.sizes(1));
  return {b.map(x.dtype, padding.shape, [&](Indices at) {
    Expr inside = boolLiteral(true);
    for (unsigned axis = 0; axis < x.rank(); ++axis) {
      at[axis] = at[axis] - padding.before[axis];
      if (padding.changes(axis)) inside = inside & inRange(at[axis], x.extent(axis));
    }
    return select(inside, x.at(at), castTo(args.number(2, 0).as(x.type()), x.dtype));
  })};
}

Lowering padFromInside(bool reflect) {
  return [reflect](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const Padding padding(b, x, args.sizes(1));
    return {b.map(x.dtype, padding.shape, [&](Indices at) {
      for (unsigned axis = 0; axis < x.rank(); ++axis) {
        if (!padding.changes(axis)) continue;
        const IntExpr position = at[axis] - padding.before[axis];
        const IntExpr last = x.extent(axis) - 1;
        if (reflect) {
          b.require(last - max(padding.before[axis], padding.after[axis]),
                    "reflected padding must be shorter than the tensor");
          at[axis] = min(max(position, -position), last * 2 - position);
        } else {
          at[axis] = min(max(position, 0), last);
        }
      }
      return x.at(at);
    })};
  };
}

Value overwriteSlice(Builder& b, const Value& x, unsigned axis, const Slice& slice,
                     const Value& source) {
  const Shape sliced = replaced(x.shape(), axis, slice.length);
  b.requireBroadcastsTo(source.shape(), sliced);
  if (isEmpty(sliced)) return x;
  if (source.shape() == x.shape() && source.dtype == x.dtype) return source;
  // A scatter updates a state where it lies. Anywhere else a choice is better, since it fuses.
  if (x.node->primitive == Primitive::State || x.node->primitive == Primitive::Scatter) {
    const Space space(x.shape(), sliced);
    const Indices target =
        replaced(space.inner, axis, slice.start + space.inner[axis] * slice.step);
    Node node = makeNode(Primitive::Scatter, x.type(), x.shape(), sliced,
                         {x.at(target), convert(source.broadcastAt(space.inner), x.type())});
    node.unique = true;
    return b.add(std::move(node), x.dtype);
  }
  return b.map(x.dtype, x.shape(), [&](const Indices& at) {
    const IntExpr offset = at[axis] - slice.start;
    const Expr isReplaced =
        inRange(offset, slice.length * slice.step) & nonNegative(-mod(offset, slice.step));
    const Expr element = source.broadcastAt(replaced(at, axis, floorDiv(offset, slice.step)));
    return select(isReplaced, convert(element, x.type()), x.at(at));
  });
}

Results sliceScatter(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const unsigned axis = args.axis(2, x.rank());
  return {overwriteSlice(b, x, axis, readSlice(b, args, 3, x.extent(axis)), args.tensor(1))};
}

Results selectScatter(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value source = args.tensor(1);
  const unsigned axis = args.axis(2, x.rank());
  const IntExpr position = wrapPosition(b, args.size(3), x.extent(axis));
  const Shape shape = removed(x.shape(), axis);
  b.requireBroadcastsTo(source.shape(), shape);
  const Value row = b.map(source.dtype, inserted(shape, axis, {1}),
                          [&](const Indices& at) { return source.broadcastAt(removed(at, axis)); });
  return {overwriteSlice(b, x, axis, {position, 1}, row)};
}

Results diagonalScatter(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value source = args.tensor(1);
  const int64_t offset = args.integer(2);
  const unsigned rows = args.axis(3, x.rank());
  const unsigned columns = args.axis(4, x.rank());
  return {b.map(x.dtype, x.shape(), [&](const Indices& at) {
    const Indices batch = removed(removed(at, std::max(rows, columns)), std::min(rows, columns));
    const Expr element = source.at(joined(batch, at[offset >= 0 ? rows : columns]));
    return select(inRange(at[columns] - at[rows] - offset, 1), convert(element, x.type()),
                  x.at(at));
  })};
}

}  // namespace

void addJoining(OperatorTable& table) {
  table.add({"aten.cat"}, cat);
  table.add({"aten.constant_pad_nd"}, padWithConstant);
  table.add({"aten.reflection_pad1d", "aten.reflection_pad2d", "aten.reflection_pad3d"},
            padFromInside(true));
  table.add({"aten.replication_pad1d", "aten.replication_pad2d", "aten.replication_pad3d"},
            padFromInside(false));
  table.add({"aten.slice_scatter"}, sliceScatter, "The step is static.");
  table.add({"aten.select_scatter"}, selectScatter);
  table.add({"aten.diagonal_scatter"}, diagonalScatter);
}

}  // namespace vkc::lowering
