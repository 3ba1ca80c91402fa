#include "compiler/ir/core/dequantization.h"

#include "compiler/ir/core/node.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

std::optional<Dequantization> matchDequantization(const Expr& expr) {
  Dequantization parts{.scale = floatLiteral(1)};
  Expr rest = expr;
  auto peel = [&](ExprKind kind, Expr& part) {
    if (rest->kind != kind) return;
    part = rest->operands[1];
    rest = Expr(rest->operands[0]);
  };
  peel(ExprKind::Mul, parts.scale);
  peel(ExprKind::Sub, parts.zeroPoint);
  if (rest->kind != ExprKind::ToFloat) return std::nullopt;
  parts.integers = rest->operands[0];
  if (const Expr choice = parts.integers; choice->kind == ExprKind::Select) {
    const Expr& padding = choice->operands[2];
    const Expr& inside = choice->operands[1];
    if (padding->kind != ExprKind::Literal || padding->value < INT8_MIN ||
        padding->value > INT8_MAX || inside->kind != ExprKind::Load ||
        inside->source->dtype != DType::I8) {
      return std::nullopt;
    }
    parts.isInside = choice->operands[0];
    parts.integers = inside;
    parts.padding = static_cast<int8_t>(padding->value);
  }
  if (parts.integers->kind != ExprKind::Load || parts.integers->type != ScalarType::Int) {
    return std::nullopt;
  }
  return parts;
}

std::optional<AffineWeight> matchAffineWeight(const Expr& expr) {
  const bool hasOffset = expr->kind == ExprKind::Add;
  const auto parts = matchDequantization(hasOffset ? expr->operands[0] : expr);
  if (!parts || parts->isInside || (parts->zeroPoint && !hasOffset) ||
      !loadsNarrowIntegers(parts->integers) || !parts->integers->source->data) {
    return std::nullopt;
  }
  AffineWeight weight{parts->integers, parts->scale, hasOffset ? expr->operands[1] : Expr()};
  if (parts->zeroPoint) weight.offset = weight.offset - parts->zeroPoint * parts->scale;
  return weight;
}

bool loadsNarrowIntegers(const Expr& load) { return isNarrowInteger(load->source->dtype); }

bool multipliesBytes(const Node& node) {
  return node.primitive == Primitive::Contract &&
         llvm::all_of(node.operands, [](const Expr& operand) {
           const std::optional<Dequantization> parts = matchDequantization(operand);
           return parts && operand->kind == ExprKind::ToFloat &&
                  parts->integers->source->dtype == DType::I8;
         });
}

}  // namespace vkc
