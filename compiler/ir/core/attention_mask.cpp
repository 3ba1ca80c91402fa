#include "compiler/ir/core/attention_mask.h"

#include <bit>
#include <limits>

namespace vkc {
namespace {

constexpr size_t kFilledOperand = 4;
constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

bool isLiteral(const Expr& expr) { return expr->kind == ExprKind::Literal; }

}  // namespace

Expr filledScoresOf(const Node& attention) {
  return attention.operands.size() > kFilledOperand ? attention.operands[kFilledOperand]
                                                    : boolLiteral(false);
}

void setFilledScores(Node& attention, const Expr& filled) {
  attention.operands.resize(kFilledOperand);
  if (!isLiteral(filled) || filled->value != 0) attention.operands.push_back(filled);
}

bool hasMask(const Node& attention) {
  const Expr& mask = attention.operands[3];
  return attention.operands.size() > 4 || mask->kind != ExprKind::Literal || mask->value != 0;
}

Expr isMinusInfinity(const Expr& mask) {
  return apply(ExprKind::Eq, {apply(ExprKind::FloatToBits, {mask}),
                              intLiteral(std::bit_cast<int32_t>(kMinusInfinity))});
}

Expr finiteMask(const Expr& mask) {
  // A choice among literals stays one, at no cost.
  if (mask->kind == ExprKind::Select &&
      (isLiteral(mask->operands[1]) || isLiteral(mask->operands[2]))) {
    return select(mask->operands[0], finiteMask(mask->operands[1]), finiteMask(mask->operands[2]));
  }
  const Expr least = floatLiteral(kLeastVisibleScore);
  return select(isMinusInfinity(mask), floatLiteral(kHiddenScore),
                select(apply(ExprKind::Lt, {mask, least}), least, mask));
}

}  // namespace vkc
