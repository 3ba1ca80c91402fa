#include "compiler/import/onnx/tensors.h"

#include <numeric>

#include "compiler/import/bytes.h"

namespace vkc::onnx {

Value operator+(const Value& a, const Operand& b) { return a.call("aten.add.Tensor", {b}); }
Value operator-(const Value& a, const Operand& b) { return a.call("aten.sub.Tensor", {b}); }
Value operator-(double a, const Value& b) {
  return b.builder->call("aten.sub.Tensor", {a, b}, b.dtype());
}
Value operator*(const Value& a, const Operand& b) { return a.call("aten.mul.Tensor", {b}); }
Value operator/(const Value& a, const Operand& b) { return a.call("aten.div.Tensor", {b}); }
Value operator<(const Value& a, const Operand& b) {
  return a.call("aten.lt.Tensor", {b}, DType::Bool);
}
Value operator<=(const Value& a, const Operand& b) {
  return a.call("aten.le.Tensor", {b}, DType::Bool);
}
Value operator>(const Value& a, const Operand& b) {
  return a.call("aten.gt.Tensor", {b}, DType::Bool);
}
Value operator>=(const Value& a, const Operand& b) {
  return a.call("aten.ge.Tensor", {b}, DType::Bool);
}
Value equal(const Value& a, const Operand& b) { return a.call("aten.eq.Tensor", {b}, DType::Bool); }

Value both(const Value& a, const Value& b) {
  return a && b ? a.call("aten.logical_and", {b}) : a ? a : b;
}

Value plus(const Value& a, const Value& b) { return a && b ? a + b : a ? a : b; }

Value clamp(const Value& x, const Operand& low, const Operand& high) {
  return x.call("aten.clamp", {low, high});
}

Value where(const Value& condition, const Value& whenTrue, const Operand& whenFalse) {
  return condition.call("aten.where.self", {whenTrue, whenFalse}, whenTrue.dtype());
}

Value cast(const Value& x, DType dtype) {
  if (x.asFloat && dtype == DType::F32) return *x.asFloat;
  return x.dtype() == dtype && x.storedType == nullptr ? x : x.call("aten._to_copy", {}, dtype);
}

Value reshape(const Value& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  Value view = x.call("aten.view", {shape});
  // A weight stays one, for the operators that read its bytes.
  const Tensor& data = x.lowered.node->data;
  if (!data || !isStatic(view.shape())) return view;
  return x.builder->constant(reshaped(data, maxExtents(view.shape())));
}

Value permute(const Value& x, const Sizes& order) { return x.call("aten.permute", {order}); }

Value transpose(const Value& x, int64_t a, int64_t b) {
  return x.call("aten.transpose.int", {x.axis(a), x.axis(b)});
}

Value moveAxis(const Value& x, int64_t from, int64_t to) {
  Sizes order = axesFrom(0, x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return permute(x, order);
}

Value unsqueeze(const Value& x, int64_t axis) { return x.call("aten.unsqueeze", {axis}); }
Value expand(const Value& x, const Shape& shape) { return x.call("aten.expand", {shape}); }
Value flip(const Value& x, int64_t axis) { return x.call("aten.flip", {x.axis(axis)}); }

Value slice(const Value& x, int64_t axis, const IntExpr& start, const IntExpr& end, int64_t step) {
  return x.call("aten.slice.Tensor", {x.axis(axis), start, end, step});
}

Value pick(const Value& x, int64_t axis, const IntExpr& index) {
  return x.call("aten.select.int", {x.axis(axis), index});
}

Value along(const Value& vector, unsigned axis, unsigned rank) {
  return reshape(vector, replaced(Shape(rank, 1), axis, elementCount(vector.shape())));
}

Value splitHeads(const Value& x, int64_t heads) {
  refuseUnless(x.rank() == 3 && heads > 0 && heads <= kMaxInt, "it cannot split a tensor of shape ",
               x.shape(), " into ", heads, " heads");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, floorDiv(x.size(2), heads)}), 1, 2);
}

Value mergeHeads(const Value& x) {
  return reshape(transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Value repeatEach(const Value& x, int64_t axis, const IntExpr& count) {
  if (count == 1) return x;
  const unsigned at = x.axis(axis);
  const Value repeated = expand(unsqueeze(x, at + 1), inserted(x.shape(), at + 1, count));
  return reshape(repeated, replaced(x.shape(), at, x.size(at) * count));
}

Value firstRows(const Value& x, const IntExpr& count) {
  // Unlike a slice, a split does not clamp the size.
  return x.builder->callForMany("aten.split_with_sizes", {x, Shape{count, x.size(-2) - count}, -2},
                                {x.dtype(), x.dtype()})[0];
}

Value writtenAt(const Value& x, int64_t axis, const Operand& starts, const Value& part) {
  return x.call("vkc.write_at", {x.axis(axis), starts, part});
}

Value extended(const Value& past, const Value& part, const Operand& starts, const IntExpr& length) {
  if (!past.whole || !provablyAtMost(length, past.whole->size(-2)))
    return writtenAt(pad(past, {0, 0}, {length - past.size(-2), 0}), -2, starts, part);
  const Value whole = writtenAt(*past.whole, -2, starts, part);
  Value rows = firstRows(whole, length);
  rows.whole = std::make_shared<Value>(whole);
  return rows;
}

Value join(const Values& parts, int64_t axis) {
  refuseUnless(!parts.empty(), "there is nothing to join");
  const Value& first = parts[0];
  if (first.whole && parts.size() == 2 && first.axis(axis) == first.axis(-2)) {
    return extended(first, parts[1], first.size(-2), first.size(-2) + parts[1].size(-2));
  }
  return parts[0].builder->call("aten.cat", {parts, axis}, parts[0].dtype());
}

Value stack(const Values& parts, int64_t axis) {
  Values raised;
  for (const Value& part : parts) raised.push_back(unsqueeze(part, axis));
  return join(raised, axis);
}

Value pad(const Value& x, const Shape& before, const Shape& after, const Operand& value) {
  Shape amounts;
  for (size_t i = before.size(); i-- > 0;) amounts.insert(amounts.end(), {before[i], after[i]});
  if (amounts == Shape(amounts.size(), 0)) return x;
  return x.call("aten.constant_pad_nd", {amounts, value});
}

Value take(const Value& x, int64_t axis, const Value& indices) {
  Values list(x.axis(axis));
  list.push_back(indices);
  return x.call("aten.index.Tensor", {list});
}

Sizes axesFrom(int64_t first, int64_t end) {
  Sizes axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value sum(const Value& x, const Sizes& axes, bool keepDims) {
  return x.call("aten.sum.dim_IntList", {axes, keepDims});
}

Value mean(const Value& x, const Sizes& axes, bool keepDims) {
  return x.call("aten.mean.dim", {axes, keepDims});
}

Value logSumExp(const Value& x, const Sizes& axes, bool keepDims) {
  const Value real = cast(x, DType::F32);
  const Value largest = real.call("aten.amax", {axes, true});
  const Value shift = where(largest.call("aten.abs") < kInfinity, largest, 0);
  const Value total = sum((real - shift).call("aten.exp"), axes, keepDims);
  return cast(total.call("aten.log") + reshape(shift, total.shape()), x.dtype());
}

Value softmax(const Value& x, int64_t axis) { return x.call("aten._softmax", {axis}); }
Value matmul(const Value& a, const Value& b) { return a.call("aten.matmul", {b}); }

void check(const Value& holds, StringRef message) {
  holds.builder->callForMany("aten._assert_async.msg", {holds, message}, {});
}

int64_t staticSize(const IntExpr& size, StringRef what) {
  refuseUnless(size.isConstant(), what, " must not be dynamic; fix it with --dim NAME=N");
  return size.offset();
}

Operand numberIn(const Tensor& data) {
  refuseUnless(data.elementCount() == 1, "a value should have one element");
  return scalarTypeOf(data.dtype()) == ScalarType::Float ? Operand(data.get(0))
                                                         : Operand(data.getInteger(0));
}

}  // namespace vkc::onnx
