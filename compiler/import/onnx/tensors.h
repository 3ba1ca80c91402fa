// The notation in which operators are translated: NumPy's, more or less. Each makes an ATen call.
#pragma once

#include "compiler/import/onnx/graph_builder.h"

namespace vkc::onnx {

using lowering::inserted;
using lowering::joined;
using lowering::kMaxInt;
using lowering::removed;
using lowering::replaced;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Elementwise, with broadcasting. Arithmetic has the type of its first tensor.
Value operator+(const Value& a, const Operand& b);
Value operator-(const Value& a, const Operand& b);
Value operator-(double a, const Value& b);
Value operator*(const Value& a, const Operand& b);
/// Integers round toward zero.
Value operator/(const Value& a, const Operand& b);
Value operator<(const Value& a, const Operand& b);
Value operator<=(const Value& a, const Operand& b);
Value operator>(const Value& a, const Operand& b);
Value operator>=(const Value& a, const Operand& b);
Value equal(const Value& a, const Operand& b);
/// Either may be false, and then the result is the other.
Value both(const Value& a, const Value& b);
Value plus(const Value& a, const Value& b);
Value clamp(const Value& x, const Operand& low, const Operand& high);
Value where(const Value& condition, const Value& whenTrue, const Operand& whenFalse);
Value cast(const Value& x, DType dtype);

// Views.
/// One size may be -1.
Value reshape(const Value& x, const Shape& shape);
Value permute(const Value& x, const Sizes& order);
Value transpose(const Value& x, int64_t a, int64_t b);
/// Axis `from` becomes axis `to`.
Value moveAxis(const Value& x, int64_t from, int64_t to);
Value unsqueeze(const Value& x, int64_t axis);
Value expand(const Value& x, const Shape& shape);
Value flip(const Value& x, int64_t axis);
/// Python's x[start:end:step] along `axis`, with a positive step.
Value slice(const Value& x, int64_t axis, const IntExpr& start, const IntExpr& end = kMaxInt,
            int64_t step = 1);
/// Position `index` of `axis`, without that axis.
Value pick(const Value& x, int64_t axis, const IntExpr& index);
/// A vector as a tensor of `rank` that runs along `axis`.
Value along(const Value& vector, unsigned axis, unsigned rank);
/// [batch, length, heads * width] as [batch, heads, length, width], and back.
Value splitHeads(const Value& x, int64_t heads);
Value mergeHeads(const Value& x);
/// Each position of `axis`, `count` times in a row.
Value repeatEach(const Value& x, int64_t axis, const IntExpr& count);

/// The first `count` positions of the axis before the last.
Value firstRows(const Value& x, const IntExpr& count);
/// `x` with `part` written along `axis` from `starts`: one position, or one for each of the batch.
Value writtenAt(const Value& x, int64_t axis, const Operand& starts, const Value& part);
/// The rows of `past`, lengthened to `length`, with `part` written from `starts`. A cache that has
/// the room is written in place.
Value extended(const Value& past, const Value& part, const Operand& starts, const IntExpr& length);

Value join(const Values& parts, int64_t axis);
/// Along a new axis.
Value stack(const Values& parts, int64_t axis);
/// `before` and `after` are for the last axes, and crop where they are negative.
Value pad(const Value& x, const Shape& before, const Shape& after, const Operand& value = 0);
/// `x` with `axis` replaced by all the axes of `indices`, which may count from the end.
Value take(const Value& x, int64_t axis, const Value& indices);

/// `first`, `first + 1` and so on, up to `end`.
Sizes axesFrom(int64_t first, int64_t end);
/// No axes means all of them.
Value sum(const Value& x, const Sizes& axes, bool keepDims = false);
Value mean(const Value& x, const Sizes& axes, bool keepDims = false);
Value logSumExp(const Value& x, const Sizes& axes, bool keepDims = false);
Value softmax(const Value& x, int64_t axis);
Value matmul(const Value& a, const Value& b);

/// Fails the run unless every element of `holds` is true.
void check(const Value& holds, StringRef message);
/// Refuses a size that is dynamic. `what` names it.
int64_t staticSize(const IntExpr& size, StringRef what);
/// The first element of a constant, exactly.
Operand numberIn(const Tensor& data);

}  // namespace vkc::onnx
