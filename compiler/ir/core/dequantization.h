// The form that a quantised tensor has in an expression.
#pragma once

#include <optional>

#include "compiler/ir/core/expr.h"

namespace vkc {

/// `(to_float(integers) - zeroPoint) * scale`.
struct Dequantization {
  /// A load of Ints.
  Expr integers;
  /// Null if there is none.
  Expr zeroPoint;
  Expr scale;
};

/// The zero point and the scale may each be missing from `expr`.
std::optional<Dequantization> matchDequantization(const Expr& expr);

/// Whether `load` reads a tensor of I8 or I4.
bool loadsNarrowIntegers(const Expr& load);

}  // namespace vkc
