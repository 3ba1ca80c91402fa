// Tensors made from numbers alone. An uninitialised tensor is zeros.

#include <cmath>

#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

Results filled(Builder& b, const Arguments& args, const Shape& shape, const Number& value) {
  const DType dtype = args.resultType();
  for (const IntExpr& extent : shape) b.require(extent, "a size must not be negative");
  return {b.full(dtype, shape, castTo(value.as(scalarTypeOf(dtype)), dtype))};
}

Results full(Builder& b, const Arguments& args) {
  return filled(b, args, args.sizes(0), args.number(1));
}

Results fullLike(Builder& b, const Arguments& args) {
  return filled(b, args, args.tensor(0).shape(), args.number(1));
}

Results empty(Builder& b, const Arguments& args) {
  return filled(b, args, args.sizes(0), Number::ofInt(0));
}

Results scalarTensor(Builder& b, const Arguments& args) {
  return filled(b, args, {}, args.number(0));
}

/// An integer, or a literal float with an integer's value.
std::optional<IntExpr> wholeValue(const Number& number) {
  if (const std::optional<double> value = number.constant()) {
    if (*value != std::trunc(*value) || std::abs(*value) > 0x1p53) return std::nullopt;
    return IntExpr(static_cast<int64_t>(*value));
  }
  return number.type != ScalarType::Bool && number.denominator == 1 ? number.symbolic
                                                                    : std::nullopt;
}

Value wholeRange(Builder& b, DType dtype, const IntExpr& start, const IntExpr& end, int64_t step) {
  const IntExpr length = step > 0 ? ceilDiv(end - start, step) : ceilDiv(start - end, -step);
  b.require(length, "the bounds of arange must agree with the sign of its step");
  return b.map(dtype, {length},
               [&](const Indices& at) { return wrapTo(indexValue(start + at[0] * step), dtype); });
}

Results arange(Builder& b, const Arguments& args) {
  const DType dtype = args.resultType();
  const Number start = args.number(0);
  const Number end = args.number(1);
  const Number step = args.number(2, 1);
  const std::optional<double> stride = step.constant();
  if (!stride || *stride == 0) refuse("the step must be a constant other than 0");
  const std::optional<IntExpr> wholeStart = wholeValue(start);
  const std::optional<IntExpr> wholeEnd = wholeValue(end);
  if (wholeStart && wholeEnd && wholeValue(step)) {
    return {wholeRange(b, dtype, *wholeStart, *wholeEnd, static_cast<int64_t>(*stride))};
  }
  refuseUnless(scalarTypeOf(dtype) == ScalarType::Float,
               "an integer range needs whole bounds of at most 2^53");
  const double length = std::ceil((args.real(1) - args.real(0)) / *stride);
  refuseUnless(length >= 0 && length <= kMaxInt, "its length is out of range");
  return {b.map(dtype, {static_cast<int64_t>(length)}, [&](const Indices& at) {
    return floatOf(at[0]) * *stride + start.as(ScalarType::Float);
  })};
}

/// PyTorch truncates the ends, steps in double precision, and truncates again.
Value wholeLinspace(Builder& b, DType dtype, double start, double end, int64_t count) {
  constexpr int64_t kMaxCount = 1 << 20;
  refuseUnless(count >= 0 && count <= kMaxCount, "its length is out of range");
  const double step = count > 1 ? (end - start) / static_cast<double>(count - 1) : 0;
  Tensor values(DType::I64, {count});
  for (int64_t i = 0; i < count; ++i) {
    const bool fromStart = i < count / 2 || count == 1;
    values.set(i, std::trunc(fromStart ? start + step * static_cast<double>(i)
                                       : end - step * static_cast<double>(count - 1 - i)));
  }
  const Value table = b.constant(values);
  return b.map(dtype, {count}, [&](const Indices& at) { return wrapTo(table.at(at), dtype); });
}

Results linspace(Builder& b, const Arguments& args) {
  const DType dtype = args.resultType();
  const IntExpr count = args.size(2);
  const Expr start = args.item(0).broadcastAt({}, arithmeticType(dtype));
  const Expr end = args.item(1).broadcastAt({}, arithmeticType(dtype));
  if (start->type == ScalarType::Int) {
    refuseUnless(
        start->kind == ExprKind::Literal && end->kind == ExprKind::Literal && count.isConstant(),
        "an integer range needs whole bounds that are constants, and a static length");
    return {wholeLinspace(b, dtype, start->value, end->value, count.offset())};
  }
  const Expr step = (end - start) / floatOf(max(count - 1, 1));
  return {b.map(dtype, {count}, [&](const Indices& at) {
    return select(nonNegative(max(floorDiv(count, 2) - 1, 0) - at[0]),
                  start + step * floatOf(at[0]), end - step * floatOf(count - 1 - at[0]));
  })};
}

/// The arguments are the length, the start and the step.
Results iota(Builder& b, const Arguments& args) {
  const DType dtype = args.resultType();
  return {b.map(dtype, {args.size(0)}, [&](const Indices& at) {
    return wrapTo(indexValue(args.size(1) + at[0] * args.size(2)), dtype);
  })};
}

}  // namespace

void addCreation(OperatorTable& table) {
  table.add({"aten.full"}, full);
  table.add({"aten.full_like"}, fullLike);
  table.add({"aten.empty.memory_format", "aten.empty_strided", "aten.empty_permuted"}, empty);
  table.add({"aten.scalar_tensor"}, scalarTensor);
  table.add({"aten.arange.start_step"}, arange,
            "The step is static. A fractional bound or step needs static bounds and a floating "
            "type.");
  table.add({"aten.linspace", "aten.linspace.Tensor_Tensor", "aten.linspace.Tensor_Scalar",
             "aten.linspace.Scalar_Tensor"},
            linspace, "An integer type needs constant ends and a static length of at most 2^20.");
  table.add({"prims.iota"}, iota);
}

}  // namespace vkc::lowering
