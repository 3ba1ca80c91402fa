// Costs of work whose size is known only at run time.
#pragma once

#include "compiler/ir/integers/int_expr.h"

namespace vkc {

/// Gives sizes their values when each symbol is `fraction` of the way up its range, on a log scale.
struct TypicalSize {
  double fraction = 1;

  /// At least 1.
  double operator()(const IntExpr& size) const;
};

/// Ranks as the geometric mean of `cost` over middling, large and largest sizes, so that being
/// twice too slow counts the same at each.
double costOverSizes(llvm::function_ref<double(TypicalSize)> cost);

}  // namespace vkc
