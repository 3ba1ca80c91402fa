// Operators that read each element from one place in one tensor.

#include "compiler/import/lower/views.h"

#include <numeric>

#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

/// `position`, plus `extent` if it is negative.
IntExpr fromEitherEnd(const Builder& b, const IntExpr& position, const IntExpr& extent) {
  if (b.knownAtMost(0, position)) return position;
  if (b.knownAtMost(position, -1)) return position + extent;
  return position + extent * min(max(-position, 0), 1);
}

/// Leaving out a needless min or max lets equal sizes be seen to be equal.
IntExpr clampBetween(const Builder& b, IntExpr value, const IntExpr& low, const IntExpr& high) {
  if (b.knownAtMost(high, value)) return high;
  if (!b.knownAtMost(low, value)) value = max(value, low);
  return b.knownAtMost(value, high) ? value : min(value, high);
}

/// A constant, if `size` has one symbol and is the same at each of its values, as the length of
/// `x[-5:][:1]` is. Bounds alone miss that, and only a constant 1 broadcasts.
IntExpr constantIfFixed(const IntExpr& size) {
  constexpr int64_t kMaxTried = 1 << 16;
  const Atom* symbol = nullptr;
  bool hasOthers = false;
  const int64_t first = size.evaluate([&](const Atom& atom) {
    hasOthers |= symbol != nullptr && symbol->id != atom.id;
    symbol = &atom;
    return atom.range.min;
  });
  if (symbol == nullptr || hasOthers || symbol->range.max > symbol->range.min + kMaxTried) {
    return size;
  }
  for (int64_t value = symbol->range.max; value > symbol->range.min; --value) {
    if (size.evaluate([&](const Atom&) { return value; }) != first) return size;
  }
  return first;
}

Results identity(Builder& /*b*/, const Arguments& args) { return {args.tensor(0)}; }

/// What is left of `count` once `part` is divided out, without a division where that is exact.
IntExpr quotient(const Shape& whole, const Shape& part) {
  Shape left = whole;
  IntExpr divisor = 1;
  for (const IntExpr& extent : part) {
    const auto same = llvm::find(left, extent);
    if (same != left.end()) {
      left.erase(same);
    } else {
      divisor = divisor * extent;
    }
  }
  return floorDiv(elementCount(left), divisor);
}

Results view(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  Shape shape = args.sizes(1);
  refuseUnless(shape.size() <= kMaxTensorRank, "the shape ", shape, " has too many dimensions");
  const auto inferred = llvm::find(shape, IntExpr(-1));
  if (inferred != shape.end()) {
    *inferred = quotient(x.shape(), Space(removed(shape, inferred - shape.begin())).shape);
  }
  return {b.reshape(x, Space(shape).shape)};
}

Value permuted(Builder& b, const Value& x, ArrayRef<unsigned> order) {
  refuseUnless(order.size() == x.rank(), "it must name every dimension");
  if (llvm::is_sorted(order)) return x;
  Shape shape;
  for (const unsigned axis : order) shape.push_back(x.extent(axis));
  return b.map(x.dtype, shape, [&](const Indices& at) {
    Indices source(at.size());
    for (unsigned axis = 0; axis < at.size(); ++axis) source[order[axis]] = at[axis];
    return x.at(source);
  });
}

Results permute(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  return {permuted(b, x, args.axes(1, x.rank()))};
}

Results transpose(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  std::vector<unsigned> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  if (x.rank() > 1) std::swap(order[args.axis(1, x.rank())], order[args.axis(2, x.rank())]);
  return {permuted(b, x, order)};
}

Results unsqueeze(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const unsigned axis = args.axis(1, x.rank() + 1);
  return {b.map(x.dtype, inserted(x.shape(), axis, {1}),
                [&](const Indices& at) { return x.at(removed(at, axis)); })};
}

Results squeeze(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const std::vector<unsigned> axes = args.axes(1, x.rank());
  Shape shape;
  for (unsigned axis = 0; axis < x.rank(); ++axis) {
    const bool isNamed = !args.has(1) || llvm::is_contained(axes, axis);
    if (!isNamed || x.extent(axis) != 1) shape.push_back(x.extent(axis));
  }
  return {b.reshape(x, shape)};
}

Results expand(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  Shape shape = args.sizes(1);
  for (auto [wanted, present] : llvm::zip(llvm::reverse(shape), llvm::reverse(x.shape()))) {
    if (wanted == -1) wanted = present;
  }
  if (shape == x.shape()) return {x};
  b.requireBroadcastsTo(x.shape(), shape);
  return {b.map(x.dtype, shape, [&](const Indices& at) { return x.broadcastAt(at); })};
}

/// Argument 2 gives the axis of the result that each axis of the tensor becomes.
Results broadcastInDim(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Shape shape = args.sizes(1);
  const std::vector<unsigned> axes = args.axes(2, shape.size());
  return {b.map(x.dtype, shape, [&](const Indices& at) {
    Indices source;
    for (const unsigned axis : axes) source.push_back(at[axis]);
    return x.broadcastAt(source);
  })};
}

Results slice(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const unsigned axis = args.axis(1, x.rank());
  return {sliceAxis(b, x, axis, readSlice(b, args, 2, x.extent(axis)))};
}

Results selectPosition(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const unsigned axis = args.axis(1, x.rank());
  const IntExpr position = wrapPosition(b, args.size(2), x.extent(axis));
  return {b.map(x.dtype, removed(x.shape(), axis),
                [&](const Indices& at) { return x.at(inserted(at, axis, position)); })};
}

Results splitWithSizes(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const unsigned axis = args.axis(2, x.rank());
  Results pieces;
  IntExpr start = 0;
  for (const IntExpr& length : args.sizes(1)) {
    b.require(length, "a size must not be negative");
    pieces.emplace_back(sliceAxis(b, x, axis, {start, length}));
    start = start + length;
  }
  b.requireEqual(start, x.extent(axis), "the sum of the pieces and the whole");
  return pieces;
}

Results flip(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  return {b.map(x.dtype, x.shape(), [&](Indices at) {
    for (const unsigned axis : args.axes(1, x.rank())) at[axis] = x.extent(axis) - 1 - at[axis];
    return x.at(at);
  })};
}

/// With no dimensions, it rolls the elements in row-major order.
Results roll(Builder& b, const Arguments& args) {
  const Value given = args.tensor(0);
  const Shape shifts = args.sizes(1);
  std::vector<int64_t> dims = args.integers(2);
  const bool isFlat = dims.empty() || given.rank() == 0;
  const Value x = isFlat ? b.reshape(given, {elementCount(given.shape())}) : given;
  if (dims.empty()) dims = {0};
  refuseUnless(dims.size() == shifts.size(), "it needs a shift for every dimension that it names");
  const Value rolled = b.map(x.dtype, x.shape(), [&](Indices at) {
    for (const auto& [dim, shift] : llvm::zip(dims, shifts)) {
      const unsigned axis = wrapAxis(dim, x.rank());
      at[axis] = mod(at[axis] - shift, x.extent(axis));
    }
    return x.at(at);
  });
  return {b.reshape(rolled, given.shape())};
}

Results repeat(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  Shape shape = args.sizes(1);
  refuseUnless(shape.size() >= x.rank(), "it needs a count for every dimension");
  const unsigned added = shape.size() - x.rank();
  for (unsigned axis = 0; axis < x.rank(); ++axis) {
    shape[added + axis] = shape[added + axis] * x.extent(axis);
  }
  return {b.map(x.dtype, shape, [&](const Indices& at) {
    Indices source;
    for (unsigned axis = 0; axis < x.rank(); ++axis) {
      source.push_back(mod(at[added + axis], x.extent(axis)));
    }
    return x.at(source);
  })};
}

Results diagonal(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t offset = args.integer(1);
  const unsigned rows = args.axis(2, x.rank());
  const unsigned columns = args.axis(3, x.rank());
  refuseUnless(rows != columns, "its two dimensions are the same");
  const int64_t firstRow = std::max<int64_t>(-offset, 0);
  const int64_t firstColumn = std::max<int64_t>(offset, 0);
  const IntExpr length = max(min(x.extent(rows) - firstRow, x.extent(columns) - firstColumn), 0);
  const unsigned earlier = std::min(rows, columns);
  const unsigned later = std::max(rows, columns);
  const Shape batch = removed(removed(x.shape(), later), earlier);
  return {b.map(x.dtype, joined(batch, length), [&](const Indices& at) {
    Indices source = inserted(inserted(removed(at, batch.size()), earlier, {0}), later, {0});
    source[rows] = at.back() + firstRow;
    source[columns] = at.back() + firstColumn;
    return x.at(source);
  })};
}

Results unfold(Builder& b, const Arguments& args) {
  const Value given = args.tensor(0);
  const Value x = b.withAnAxis(given);
  const unsigned axis = args.axis(1, x.rank());
  const IntExpr size = args.size(2);
  const int64_t step = args.integer(3);
  refuseUnless(step > 0, "the step must be positive");
  b.require(x.extent(axis) - size, "the window must fit in the tensor");
  const Shape windows = replaced(x.shape(), axis, floorDiv(x.extent(axis) - size, step) + 1);
  const Value result = b.map(x.dtype, joined(windows, size), [&](const Indices& at) {
    return x.at(replaced(removed(at, x.rank()), axis, at[axis] * step + at.back()));
  });
  return {given.rank() == 0 ? b.reshape(result, {size}) : result};
}

/// The exporter sees to it that the tensor is the whole of its storage, in order.
Results asStrided(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Shape shape = args.sizes(1);
  const Shape strides = args.sizes(2);
  refuseUnless(shape.size() == strides.size(), "it needs a stride for every size");
  const auto positionOf = [&](const Indices& at) {
    IntExpr position = args.has(3) ? args.size(3) : 0;
    for (unsigned axis = 0; axis < at.size(); ++axis)
      position = position + at[axis] * strides[axis];
    return position;
  };
  if (!isEmpty(shape)) {
    Indices last;
    for (const IntExpr& extent : shape) last.push_back(extent - 1);
    b.require(elementCount(x.shape()) - 1 - positionOf(last), "the view must lie in the tensor");
  }
  return {b.map(x.dtype, shape,
                [&](const Indices& at) { return x.at(unflatten(positionOf(at), x.shape())); })};
}

Lowering triangle(bool upper) {
  return [upper](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    refuseUnless(x.rank() >= 2, "it needs a matrix");
    return {b.map(x.dtype, x.shape(), [&](const Indices& at) {
      const IntExpr above = at.back() - at[x.rank() - 2] - (args.has(1) ? args.size(1) : 0);
      return where(nonNegative(upper ? above : -above), x.at(at), 0);
    })};
  };
}

}  // namespace

Slice readSlice(const Builder& b, const Arguments& args, unsigned first, const IntExpr& extent) {
  const int64_t step = args.has(first + 2) ? args.integer(first + 2) : 1;
  refuseUnless(step > 0, "the step must be positive");
  const auto position = [&](unsigned i, const IntExpr& otherwise) {
    return args.has(i) ? clampBetween(b, fromEitherEnd(b, args.bound(i), extent), 0, extent)
                       : otherwise;
  };
  const IntExpr start = position(first, 0);
  const IntExpr end = position(first + 1, extent);
  const IntExpr span = b.knownAtMost(start, end) ? end - start : max(end - start, 0);
  return {start, constantIfFixed(ceilDiv(span, step)), step};
}

Value sliceAxis(Builder& b, const Value& x, unsigned axis, const Slice& slice) {
  if (slice.start == 0 && slice.length == x.extent(axis)) return x;
  return b.map(x.dtype, replaced(x.shape(), axis, slice.length), [&](const Indices& at) {
    return x.at(replaced(at, axis, slice.start + at[axis] * slice.step));
  });
}

IntExpr wrapPosition(Builder& b, const IntExpr& position, const IntExpr& extent) {
  const std::string message = concat("the index ", position, " is out of range for size ", extent);
  b.require(extent - 1 - position, message);
  b.require(position + extent, message);
  return fromEitherEnd(b, position, extent);
}

void addViews(OperatorTable& table) {
  table.add({"aten.alias", "aten.clone", "aten.detach", "aten.lift_fresh_copy"}, identity);
  table.add({"aten.view", "aten._unsafe_view"}, view);
  table.add({"aten.permute"}, permute);
  table.add({"aten.transpose.int"}, transpose);
  table.add({"aten.unsqueeze"}, unsqueeze);
  table.add({"aten.squeeze", "aten.squeeze.dim", "aten.squeeze.dims"}, squeeze);
  table.add({"aten.expand"}, expand);
  table.add({"prims.broadcast_in_dim"}, broadcastInDim);
  table.add({"aten.slice.Tensor"}, slice, "The step is static.");
  table.add({"aten.select.int"}, selectPosition);
  table.add({"aten.split_with_sizes"}, splitWithSizes);
  table.add({"aten.flip"}, flip);
  table.add({"aten.roll"}, roll);
  table.add({"aten.repeat"}, repeat);
  table.add({"aten.diagonal"}, diagonal);
  table.add({"aten.unfold"}, unfold);
  table.add({"aten.as_strided"}, asStrided,
            "The view lies within the tensor that owns the memory.");
  table.add({"aten.triu"}, triangle(true));
  table.add({"aten.tril"}, triangle(false));
}

}  // namespace vkc::lowering
