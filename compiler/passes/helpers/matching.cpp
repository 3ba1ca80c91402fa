#include "compiler/passes/helpers/matching.h"

#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/views.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

// Bounds on one look, which keep the passes linear.
constexpr unsigned kLongestChain = 32;
constexpr unsigned kMostSubexpressions = 128;
constexpr unsigned kMostIndexAtoms = 64;

bool loadsFromMap(const Expr& expr) {
  return expr->kind == ExprKind::Load && expr->source->primitive == Primitive::Map &&
         llvm::all_of(expr->indices, [](auto& index) { return index.size() <= kMostIndexAtoms; });
}

Expr inlined(const Expr& load) {
  return reindex(load->source->result, load->indices, load->operands);
}

}  // namespace

Expr throughViews(Expr expr) {
  for (unsigned i = 0; i < kLongestChain && loadsFromMap(expr) && isView(*expr->source); ++i) {
    expr = inlined(expr);
  }
  return expr;
}

Expr throughMaps(Expr expr) {
  for (unsigned i = 0; i < kLongestChain && loadsFromMap(expr); ++i) expr = inlined(expr);
  return expr;
}

Expr expandMaps(const Expr& root) {
  Expr expanded = root;
  for (unsigned i = 0; i < kLongestChain; ++i) {
    Expr next = rewrite(
        expanded, [](const Expr& expr) { return loadsFromMap(expr) ? inlined(expr) : Expr(); });
    if (next.get() == expanded.get() || sizeOf(next) > kMostSubexpressions) break;
    expanded = next;
  }
  return expanded;
}

std::optional<double> literalValue(const Expr& expr) {
  const Expr value = throughMaps(expr);
  return value->kind == ExprKind::Literal ? std::optional(value->value) : std::nullopt;
}

bool slides(const Expr& operand, const Node& node, unsigned position, unsigned tap) {
  Indices point = coordinatesOf(node.iterationSpace());
  const auto fresh = static_cast<unsigned>(point.size());
  const IntExpr shift = IntExpr::coordinate(fresh, 3);
  point[position] = point[position] + shift;
  point[tap] = point[tap] - shift;
  return dependsOn(operand, tap) && !dependsOn(reindex(operand, point), fresh);
}

bool sameValue(const Expr& a, const Expr& b) {
  return sameExpr(rewrite(a, throughViews), rewrite(b, throughViews));
}

}  // namespace vkc
