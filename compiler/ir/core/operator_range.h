// The range of one scalar operator's result, from those of its operands.
#pragma once

#include "compiler/ir/core/value_range.h"

namespace vkc {

/// For an `op` that gives an Int or a Float. A unary one ignores `b`.
ValueRange rangeOfOperator(ExprKind op, ScalarType type, unsigned integerBits, const ValueRange& a,
                           const ValueRange& b);

/// The result of arithmetic on Ints of `bits` that is exactly in [min, max] unless it wraps.
ValueRange integerRange(double min, double max, unsigned bits);

/// The result of arithmetic on Floats that is exactly in [min, max] unless it overflows.
ValueRange floatRange(double min, double max, bool whole, bool finite);

}  // namespace vkc
