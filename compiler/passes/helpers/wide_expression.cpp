#include "compiler/passes/helpers/wide_expression.h"

#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

bool fitsWord(const Range& range) { return range.min >= INT32_MIN && range.max <= INT32_MAX; }

/// Sums and products may wrap on the way to a result that fits; the operands of an atom may not.
bool computesInWords(const IntExpr& index) {
  return fitsWord(index.range()) && llvm::all_of(index.terms(), [](const IntExpr::Term& term) {
           return llvm::all_of(term.factors, [](const AtomRef& atom) {
             return atom->isLeaf() || (computesInWords(atom->a) && computesInWords(atom->b));
           });
         });
}

Wide valueOf(const IntExpr& index, const std::vector<Expr>& lookups);

Wide valueOf(const AtomRef& atom, const std::vector<Expr>& lookups) {
  if (atom->isLeaf() || computesInWords(IntExpr(atom))) return {indexValue(IntExpr(atom), lookups)};
  const ExprKind op = atom->kind == Atom::FloorDiv ? ExprKind::FloorDiv
                      : atom->kind == Atom::Mod    ? ExprKind::Remainder
                      : atom->kind == Atom::Min    ? ExprKind::Min
                                                   : ExprKind::Max;
  const Range first = atom->a.range();
  return applyWide(op, valueOf(atom->a, lookups), valueOf(atom->b, lookups),
                   {static_cast<double>(std::max(-first.min, first.max))});
}

Wide valueOf(const IntExpr& index, const std::vector<Expr>& lookups) {
  if (computesInWords(index)) return {indexValue(index, lookups)};
  Wide total = Wide::of(index.offset());
  for (const IntExpr::Term& term : index.terms()) {
    Wide product = Wide::of(term.coefficient);
    for (const AtomRef& atom : term.factors) {
      product = applyWide(ExprKind::Mul, product, valueOf(atom, lookups));
    }
    total = applyWide(ExprKind::Add, total, product);
  }
  return fitsWord(index.range()) ? Wide{total.low} : total;
}

bool areUnchanged(const Expr& expr, ArrayRef<Wide> operands) {
  return std::ranges::equal(expr->operands, operands, [](const Expr& before, const Wide& after) {
    return !after.high && after.low.get() == before.get();
  });
}

}  // namespace

Wide ExpressionNarrower::narrow(const Expr& root, const Wide& accumulator) {
  llvm::SmallDenseMap<const ExprNode*, Wide, 32> narrowed;
  walk(root, [&](const Expr& expr) {
    llvm::SmallVector<Wide, 3> operands;
    for (const Expr& operand : expr->operands) operands.push_back(narrowed[operand.get()]);
    const bool isReplaced = expr->kind == ExprKind::Accumulator && accumulator.low;
    narrowed[expr.get()] = isReplaced ? accumulator : narrowOnce(expr, operands);
  });
  return narrowed[root.get()];
}

Wide ExpressionNarrower::narrowOnce(const Expr& expr, ArrayRef<Wide> operands) {
  if (isScalarOp(expr->kind)) return narrowOperator(expr, operands.front(), operands.back());
  if (expr->kind == ExprKind::Select) {
    return areUnchanged(expr, operands) ? Wide{expr}
                                        : select(operands[0].low, operands[1], operands[2]);
  }
  if (expr->kind == ExprKind::Accumulator) return {expr};
  if (expr->kind != ExprKind::Literal) return narrowIndexed(expr, operands);
  const bool isWide = expr->type == ScalarType::Int && !ranges_.of(expr, node_).fitsInt32();
  return isWide ? Wide::of(saturatedInteger(expr->value)) : Wide{expr};
}

Wide ExpressionNarrower::narrowIndexed(const Expr& expr, ArrayRef<Wide> operands) {
  const bool unchanged = areUnchanged(expr, operands);
  std::vector<Expr> lookups;
  for (const Wide& operand : operands) lookups.push_back(operand.saturated());
  if (expr->kind == ExprKind::Index) {
    return unchanged && computesInWords(expr->indices[0]) ? Wide{expr}
                                                          : valueOf(expr->indices[0], lookups);
  }
  if (expr->kind == ExprKind::NonNegative) {
    return {unchanged ? expr : nonNegative(expr->indices[0], lookups)};
  }
  Node* high = highWords_.lookup(expr->source);
  return {unchanged ? expr : load(expr->source, expr->indices, lookups),
          high != nullptr ? load(high, expr->indices, lookups) : Expr()};
}

Wide ExpressionNarrower::narrowOperator(const Expr& expr, const Wide& a, const Wide& b) {
  const ExprKind op = expr->kind;
  const auto onLowWords = [&]() -> Wide {
    if (a.low.get() == expr->operands.front().get() && b.low.get() == expr->operands.back().get()) {
      return {expr};
    }
    return {expr->operands.size() == 1 ? apply(op, {a.low}) : apply(op, {a.low, b.low})};
  };
  const bool takesWide = a.high || b.high;
  if (expr->type != ScalarType::Int) {
    if (!takesWide || op == ExprKind::BitsToFloat) return onLowWords();
    if (op == ExprKind::ToFloat) return {a.asFloat()};
    if (op == ExprKind::ToBool) return {compareWide(ExprKind::Ne, a, Wide::of(0))};
    return {compareWide(op, a, b)};
  }
  if (integerBitsOf(node_) == 32) return onLowWords();

  const bool fits = ranges_.of(expr, node_).fitsInt32();
  if (fits && !takesWide) return onLowWords();
  if (op == ExprKind::ToInt) return Wide::ofFloat(a.low);
  const Wide result = applyWide(op, a, b,
                                {ranges_.of(expr->operands.front(), node_).magnitude(),
                                 ranges_.of(expr->operands.back(), node_).magnitude()});
  return fits ? Wide{result.low} : result;
}

}  // namespace vkc
