// Arithmetic on 64-bit integers, written with the 32-bit operators that every GPU has.
#pragma once

#include "compiler/ir/core/expr.h"

namespace vkc {

/// An integer in two's complement, as two Ints of 32 bits.
struct Wide {
  Expr low;
  /// Null if the value fits in `low`.
  Expr high;

  static Wide of(int64_t value);
  /// Rounds toward zero and saturates, and gives 0 for NaN.
  static Wide ofFloat(const Expr& value);

  Expr highWord() const;
  /// A Bool: whether `low` alone is the value.
  Expr fits() const;
  /// The nearest integer of 32 bits.
  Expr saturated() const;
  /// The nearest Float below 2^48, and within two last places beyond.
  Expr asFloat() const;
};

Wide select(const Expr& condition, const Wide& whenTrue, const Wide& whenFalse);

/// Eq, Ne, Lt or Le.
Expr compareWide(ExprKind op, const Wide& a, const Wide& b);

/// Bounds on the magnitudes of two operands. Divisions and powers of smaller ones take fewer steps.
struct Magnitudes {
  double a = 0x1p63;
  double b = 0x1p63;
};

/// An operator that takes and gives Ints, modulo 2^64. A unary one ignores `b`.
Wide applyWide(ExprKind op, const Wide& a, const Wide& b, Magnitudes bounds = {});

/// Flips the top bit, so that the signed order of the results is the unsigned order of the words.
Expr unsignedOrder(const Expr& word);

}  // namespace vkc
