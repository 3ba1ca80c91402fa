#include "compiler/import/value.h"

#include <cmath>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace vkc::lowering {
namespace {

bool fits(double value, ScalarType type) {
  if (type == ScalarType::Int) return std::abs(value) <= 0x1p63;
  return !std::isfinite(value) || std::isfinite(static_cast<float>(value));
}

}  // namespace

void requireFits32Bits(const Tensor& data) {
  if (data.dtype() != DType::F64) return;
  for (int64_t i = 0, count = data.elementCount(); i < count; ++i) {
    refuseUnless(fits(data.get(i), ScalarType::Float), "a constant holds ", data.get(i),
                 ", which does not fit in 32 bits");
  }
}

std::optional<DType> parseTorchType(llvm::StringRef name) {
  return llvm::StringSwitch<std::optional<DType>>(name)
      .Case("bool", DType::Bool)
      .Case("int4", DType::I4)
      .Case("uint8", DType::U8)
      .Case("int8", DType::I8)
      .Case("int16", DType::I16)
      .Case("int32", DType::I32)
      .Case("int64", DType::I64)
      .Case("float16", DType::F16)
      .Case("bfloat16", DType::BF16)
      .Case("float32", DType::F32)
      .Case("float64", DType::F64)
      .Default(std::nullopt);
}

std::optional<DType> parseComplexType(llvm::StringRef name) {
  if (name == "complex64") return DType::F32;
  return name == "complex128" ? std::optional(DType::F64) : std::nullopt;
}

const IntExpr& Value::extent(unsigned axis) const {
  refuseUnless(axis < rank(), "a tensor of shape ", shape(), " has too few dimensions");
  return shape()[axis];
}

Expr Value::at(Indices indices, std::vector<Expr> lookups) const {
  refuseUnless(indices.size() == rank(), "a tensor of shape ", shape(), " should have ",
               indices.size(), " dimensions");
  if (isEmpty(shape())) return literal(type(), 0);
  return load(node, std::move(indices), std::move(lookups));
}

Expr Value::broadcastAt(ArrayRef<IntExpr> indices) const {
  refuseUnless(rank() <= indices.size(), "a tensor of shape ", shape(), " has too many dimensions");
  return at(broadcastIndices(indices, shape()));
}

std::optional<double> Number::constant() const {
  if (!symbolic) return real;
  if (type == ScalarType::Bool) {
    const Range margin = symbolic->range();
    if (margin.min < 0 && margin.max >= 0) return std::nullopt;
    return margin.min >= 0 ? 1 : 0;
  }
  if (!symbolic->isConstant()) return std::nullopt;
  return static_cast<double>(symbolic->offset()) / static_cast<double>(denominator);
}

Expr Number::as(ScalarType wanted) const {
  if (const std::optional<double> value = constant()) {
    if (wanted == ScalarType::Bool) return boolLiteral(*value != 0);
    refuseUnless(fits(*value, wanted), "the number ", *value, " does not fit in ",
                 wanted == ScalarType::Int ? "64" : "32", " bits");
    if (wanted == ScalarType::Float) return floatLiteral(*value);
    return indexValue(type == ScalarType::Int && symbolic ? *symbolic : saturatedInteger(*value));
  }
  if (!symbolic) return convert(computed, wanted);
  const Expr whole = indexValue(*symbolic);
  if (type == ScalarType::Bool) {
    return convert(fitsInt(symbolic->range()) ? nonNegative(*symbolic)
                                              : apply(ExprKind::Le, {intLiteral(0), whole}),
                   wanted);
  }
  if (denominator == 1) return convert(whole, wanted);
  return convert(convert(whole, type) / floatLiteral(static_cast<double>(denominator)), wanted);
}

Expr Item::broadcastAt(ArrayRef<IntExpr> indices, ScalarType wanted) const {
  return number ? number->as(wanted) : convert(tensor.broadcastAt(indices), wanted);
}

bool isEmpty(ArrayRef<IntExpr> shape) {
  return llvm::any_of(shape, [](const IntExpr& extent) { return extent.max() <= 0; });
}

unsigned wrapAxis(int64_t dim, unsigned rank) {
  const int64_t count = std::max(rank, 1U);
  refuseUnless(dim >= -count && dim < count, "a tensor of rank ", rank, " has no dimension ", dim);
  return dim < 0 ? dim + count : dim;
}

Indices replaced(Indices list, unsigned axis, IntExpr value) {
  refuseUnless(axis < list.size(), "a tensor has too few dimensions");
  list[axis] = std::move(value);
  return list;
}

Indices inserted(Indices list, unsigned axis, ArrayRef<IntExpr> values) {
  refuseUnless(axis <= list.size(), "a tensor has too few dimensions");
  list.insert(list.begin() + axis, values.begin(), values.end());
  return list;
}

Indices removed(Indices list, unsigned axis, unsigned count) {
  refuseUnless(axis <= list.size() && count <= list.size() - axis,
               "a tensor has too few dimensions");
  list.erase(list.begin() + axis, list.begin() + axis + count);
  return list;
}

Indices joined(ArrayRef<IntExpr> first, ArrayRef<IntExpr> second) {
  return inserted(first, first.size(), second);
}

}  // namespace vkc::lowering
