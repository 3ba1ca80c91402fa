#include "compiler/ir/core/dequantization.h"

#include "compiler/ir/core/node.h"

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
  if (parts.integers->kind != ExprKind::Load || parts.integers->type != ScalarType::Int) {
    return std::nullopt;
  }
  return parts;
}

bool loadsNarrowIntegers(const Expr& load) {
  return load->source->dtype == DType::I8 || load->source->dtype == DType::I4;
}

}  // namespace vkc
