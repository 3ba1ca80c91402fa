// Notation for scalar expressions, so that a lowering reads like its formula.
#pragma once

#include <limits>

#include "compiler/ir/core/expr.h"

namespace vkc::lowering {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// An expression, or a number that takes the type of the expression beside it.
class Term {
 public:
  Term(Expr expr) : expr_(std::move(expr)) {}  // NOLINT(google-explicit-constructor)
  Term(double number) : number_(number) {}     // NOLINT(google-explicit-constructor)

  /// Two numbers are both Float.
  Expr beside(const Term& other) const;

 private:
  Expr expr_;
  double number_ = 0;
};

Expr binary(ExprKind op, const Term& a, const Term& b);
Expr unary(ExprKind op, const Expr& x);
Expr where(const Expr& condition, const Term& whenTrue, const Term& whenFalse);

inline Expr operator+(const Term& a, const Term& b) { return binary(ExprKind::Add, a, b); }
inline Expr operator-(const Term& a, const Term& b) { return binary(ExprKind::Sub, a, b); }
inline Expr operator*(const Term& a, const Term& b) { return binary(ExprKind::Mul, a, b); }
inline Expr operator/(const Term& a, const Term& b) { return binary(ExprKind::Div, a, b); }
inline Expr operator+(const Expr& a, const Expr& b) { return binary(ExprKind::Add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return binary(ExprKind::Sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return binary(ExprKind::Mul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return binary(ExprKind::Div, a, b); }
inline Expr operator<(const Term& a, const Term& b) { return binary(ExprKind::Lt, a, b); }
inline Expr operator<=(const Term& a, const Term& b) { return binary(ExprKind::Le, a, b); }
inline Expr operator>(const Term& a, const Term& b) { return b < a; }
inline Expr operator>=(const Term& a, const Term& b) { return b <= a; }
inline Expr operator&(const Term& a, const Term& b) { return binary(ExprKind::And, a, b); }
inline Expr operator|(const Term& a, const Term& b) { return binary(ExprKind::Or, a, b); }
inline Expr operator-(const Expr& x) { return unary(ExprKind::Neg, x); }
inline Expr operator~(const Expr& x) { return unary(ExprKind::Not, x); }
inline Expr equal(const Term& a, const Term& b) { return binary(ExprKind::Eq, a, b); }
inline Expr notEqual(const Term& a, const Term& b) { return binary(ExprKind::Ne, a, b); }
inline Expr minimum(const Term& a, const Term& b) { return binary(ExprKind::Min, a, b); }
inline Expr maximum(const Term& a, const Term& b) { return binary(ExprKind::Max, a, b); }
inline Expr clamp(const Expr& x, const Term& low, const Term& high) {
  return minimum(maximum(x, low), high);
}
inline Expr abs(const Expr& x) { return unary(ExprKind::Abs, x); }
inline Expr floor(const Expr& x) { return unary(ExprKind::Floor, x); }
inline Expr sqrt(const Expr& x) { return unary(ExprKind::Sqrt, x); }
inline Expr rsqrt(const Expr& x) { return unary(ExprKind::Rsqrt, x); }
inline Expr exp(const Expr& x) { return unary(ExprKind::Exp, x); }
inline Expr expm1(const Expr& x) { return unary(ExprKind::Expm1, x); }
inline Expr log(const Expr& x) { return unary(ExprKind::Log, x); }
inline Expr log1p(const Expr& x) { return unary(ExprKind::Log1p, x); }
inline Expr isNan(const Expr& x) {
  return x->type == ScalarType::Float ? unary(ExprKind::IsNan, x) : boolLiteral(false);
}
inline Expr toFloat(const Expr& x) { return convert(x, ScalarType::Float); }
inline Expr toInt(const Expr& x) { return convert(x, ScalarType::Int); }
inline Expr toBool(const Expr& x) { return convert(x, ScalarType::Bool); }
inline Expr floatOf(const IntExpr& index) { return toFloat(indexValue(index)); }

/// The type in which to add, multiply and order elements of `dtype`: Int stands in for Bool.
ScalarType arithmeticType(DType dtype);
/// The least and the greatest value of `dtype`, in its arithmetic type.
Expr lowest(DType dtype);
Expr highest(DType dtype);
/// `value` in the scalar type of `dtype`, wrapped around if that is a narrow integer.
Expr wrapTo(const Expr& value, DType dtype);
/// The same, and rounded if it is a narrow float.
Expr castTo(const Expr& value, DType dtype);

}  // namespace vkc::lowering
