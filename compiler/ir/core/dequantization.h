// The form that a quantised tensor has in an expression.
#pragma once

#include <optional>

#include "compiler/ir/core/expr.h"

namespace vkc {

/// `(to_float(select(isInside, integers, padding)) - zeroPoint) * scale`.
struct Dequantization {
  /// A load of Ints.
  Expr integers;
  /// Null if there is none.
  Expr zeroPoint;
  Expr scale;
  /// Null unless it is a convolution's padded input.
  Expr isInside;
  int8_t padding = 0;
};

/// The padding, the zero point and the scale may each be missing from `expr`.
std::optional<Dequantization> matchDequantization(const Expr& expr);

/// A weight that is `to_float(integers) * scale + offset`, but for the order of rounding.
struct AffineWeight {
  /// A load of a constant of I3 to I8.
  Expr integers;
  Expr scale;
  /// Null if there is none.
  Expr offset;
};

/// Matches a dequantisation with neither padding nor a zero point, and the sum of any other
/// dequantisation without padding and an offset.
std::optional<AffineWeight> matchAffineWeight(const Expr& expr);

/// Whether `load` reads a tensor of I3 to I8.
bool loadsNarrowIntegers(const Expr& load);

/// Whether `node` is a Contract of two tensors of I8, with no scale and no zero point.
bool multipliesBytes(const Node& node);

}  // namespace vkc
