#include "compiler/ir/core/combiner.h"

#include <limits>

namespace vkc {

Expr identityOf(Combiner combiner, ScalarType type) {
  double infinity = std::numeric_limits<double>::infinity();
  switch (operatorOf(combiner)) {
    case ExprKind::Add:
      return literal(type, 0);
    case ExprKind::Mul:
      return literal(type, 1);
    case ExprKind::Max:
      return literal(type, type == ScalarType::Float ? -infinity : INT32_MIN);
    default:
      return literal(type, type == ScalarType::Float ? infinity : INT32_MAX);
  }
}

ExprKind operatorOf(Combiner combiner) {
  if (combiner == Combiner::Sum) return ExprKind::Add;
  if (combiner == Combiner::Product) return ExprKind::Mul;
  return combiner == Combiner::Max || combiner == Combiner::ArgMax ? ExprKind::Max : ExprKind::Min;
}

Expr combineAll(Combiner combiner, ArrayRef<Expr> values) {
  Expr total = values.front();
  for (const Expr& value : values.drop_front()) total = apply(operatorOf(combiner), {total, value});
  return total;
}

}  // namespace vkc
