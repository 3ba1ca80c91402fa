// A reduction's combiner as scalar arithmetic.
#pragma once

#include "compiler/ir/core/node.h"

namespace vkc {

/// For ArgMax and ArgMin, Max and Min.
ExprKind operatorOf(Combiner combiner);
/// The value that `combiner` leaves unchanged.
Expr identityOf(Combiner combiner, ScalarType type);
/// Combines `values`, of which there is at least one.
Expr combineAll(Combiner combiner, ArrayRef<Expr> values);

inline bool findsPosition(Combiner combiner) {
  return combiner == Combiner::ArgMax || combiner == Combiner::ArgMin;
}

}  // namespace vkc
