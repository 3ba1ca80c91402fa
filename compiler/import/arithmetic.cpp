#include "compiler/import/arithmetic.h"

#include "compiler/import/value.h"
#include "llvm/Support/MathExtras.h"

namespace vkc::lowering {
namespace {

void requireAccepted(ExprKind op, ScalarType a, ScalarType b) {
  refuseUnless(a == b && infoOf(op).accepts(a), "it is not defined for these element types");
}

}  // namespace

Expr Term::beside(const Term& other) const {
  if (expr_) return expr_;
  return Number::ofFloat(number_).as(other.expr_ ? other.expr_->type : ScalarType::Float);
}

Expr binary(ExprKind op, const Term& a, const Term& b) {
  const Expr left = a.beside(b);
  const Expr right = b.beside(a);
  requireAccepted(op, left->type, right->type);
  return apply(op, {left, right});
}

Expr unary(ExprKind op, const Expr& x) {
  requireAccepted(op, x->type, x->type);
  return apply(op, {x});
}

Expr where(const Expr& condition, const Term& whenTrue, const Term& whenFalse) {
  const Expr a = whenTrue.beside(whenFalse);
  const Expr b = whenFalse.beside(whenTrue);
  requireAccepted(ExprKind::Eq, a->type, b->type);
  return select(toBool(condition), a, b);
}

ScalarType arithmeticType(DType dtype) {
  return dtype == DType::Bool ? ScalarType::Int : scalarTypeOf(dtype);
}

Expr lowest(DType dtype) {
  if (scalarTypeOf(dtype) == ScalarType::Float) return floatLiteral(-kInfinity);
  return indexValue(dtype == DType::Bool || dtype == DType::U8 ? 0
                                                               : llvm::minIntN(bitWidth(dtype)));
}

Expr highest(DType dtype) {
  if (scalarTypeOf(dtype) == ScalarType::Float) return floatLiteral(kInfinity);
  if (dtype == DType::Bool || dtype == DType::U8) return intLiteral(dtype == DType::U8 ? 255 : 1);
  return indexValue(llvm::maxIntN(bitWidth(dtype)));
}

Expr wrapTo(const Expr& value, DType dtype) {
  Expr converted = convert(value, scalarTypeOf(dtype));
  if (dtype == DType::U8) return converted & 0xff;
  if (dtype != DType::I8 && dtype != DType::I16) return converted;
  const double unusedBits = 32 - bitWidth(dtype);
  return binary(ExprKind::ShiftRight, binary(ExprKind::ShiftLeft, converted, unusedBits),
                unusedBits);
}

Expr castTo(const Expr& value, DType dtype) {
  Expr wrapped = wrapTo(value, dtype);
  if (dtype == DType::F16) return unary(ExprKind::RoundToF16, wrapped);
  if (dtype == DType::BF16) return unary(ExprKind::RoundToBF16, wrapped);
  return wrapped;
}

}  // namespace vkc::lowering
