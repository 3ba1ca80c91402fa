// The meaning of each scalar operator on the CPU.
#pragma once

#include "compiler/ir/core/expr.h"

namespace vkc {

/// Applies `op` to operands of `type`; a unary operator ignores `b`. A Float result is rounded to
/// binary32, and an Int result wraps.
double evaluateScalar(ExprKind op, ScalarType type, double a, double b);

}  // namespace vkc
