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

/// Whether `load` reads a tensor of I8 or I4.
bool loadsNarrowIntegers(const Expr& load);

/// Whether `node` is a Contract of two tensors of I8, with no scale and no zero point.
bool multipliesBytes(const Node& node);

}  // namespace vkc
