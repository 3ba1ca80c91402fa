// x * rsqrt(mean(x * x) + epsilon), however it is spelled, becomes one Normalize; and if x is
// y - mean(y), that goes in too. A weight and a bias that follow are left for fusion.
#include <cmath>

#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// The most additions and multiplications by literals that are followed from a sum.
constexpr unsigned kMostSteps = 8;

/// `mean(element) + offset`, all in the coordinates of the node that reads it.
struct Mean {
  Expr element;
  std::vector<unsigned> axes;
  double offset = 0;
  const Node* sum = nullptr;
};

/// The axes of `user` along which `sum` is broadcast stand for its inner axes, in their order.
std::optional<Mean> alignSum(const Node& user, const Expr& sum, double factor, double offset) {
  const Node& reduce = *sum->source;
  const std::optional<int64_t> count = elementCount(reduce.inner).constant();
  if (!count || !(std::abs(factor * static_cast<double>(*count) - 1) < 1e-6)) return std::nullopt;
  Mean mean{.offset = offset, .sum = &reduce};
  for (unsigned axis = 0; axis < user.rank(); ++axis) {
    if (user.shape[axis] != 1 && (sum->axes >> axis & 1) == 0) mean.axes.push_back(axis);
  }
  Indices point = sum->indices;
  auto axis = mean.axes.begin();
  for (const IntExpr& extent : reduce.inner) {
    if (extent != 1 && (axis == mean.axes.end() || user.shape[*axis] != extent)) return {};
    point.push_back(extent == 1 ? 0 : IntExpr::coordinate(*axis++, extent));
  }
  if (axis != mean.axes.end() || mean.axes.empty()) return std::nullopt;
  mean.element = reindex(reduce.operands[0], point);
  return mean;
}

std::optional<Mean> matchMean(const Node& user, Expr expr) {
  // The whole is `factor * expr + offset`.
  double factor = 1;
  double offset = 0;
  Expr sum;
  for (unsigned step = 0; step < kMostSteps; ++step) {
    expr = throughMaps(expr);
    if (expr->kind == ExprKind::Accumulator) return alignSum(user, sum, factor, offset);
    if (expr->kind == ExprKind::Load) {
      const Node& source = *expr->source;
      if (sum || source.primitive != Primitive::Reduce || source.combiner != Combiner::Sum ||
          !expr->operands.empty()) {
        return std::nullopt;
      }
      sum = expr;
      expr = source.result;
      continue;
    }
    const ExprKind kind = expr->kind;
    if (kind != ExprKind::Add && kind != ExprKind::Mul && kind != ExprKind::Div) break;
    const unsigned side = kind != ExprKind::Div && literalValue(expr->operands[0]) ? 0 : 1;
    const std::optional<double> number = literalValue(expr->operands[side]);
    if (!number) break;
    if (kind == ExprKind::Add) offset += factor * *number;
    if (kind == ExprKind::Mul) factor *= *number;
    if (kind == ExprKind::Div) factor /= *number;
    expr = Expr(expr->operands[1 - side]);
  }
  return std::nullopt;
}

/// The x for which `power` is the square root of x, or its reciprocal.
Expr matchRoot(const Expr& power, bool reciprocal) {
  const Expr expr = throughMaps(power);
  if (expr->kind == (reciprocal ? ExprKind::Rsqrt : ExprKind::Sqrt) ||
      (expr->kind == ExprKind::Pow &&
       literalValue(expr->operands[1]) == (reciprocal ? -0.5 : 0.5))) {
    return expr->operands[0];
  }
  const bool isInverse = expr->kind == ExprKind::Div && literalValue(expr->operands[0]) == 1;
  return reciprocal && isInverse ? matchRoot(expr->operands[1], false) : Expr();
}

/// The y for which `difference` is y - mean(y) over `axes`.
Expr matchCentered(const Node& user, const Expr& difference, ArrayRef<unsigned> axes) {
  const Expr expr = throughMaps(difference);
  if (expr->kind != ExprKind::Sub) return {};
  const std::optional<Mean> mean = matchMean(user, expr->operands[1]);
  const bool matches = mean && mean->offset == 0 && axes.equals(mean->axes) &&
                       sameValue(mean->element, expr->operands[0]);
  return matches ? expr->operands[0] : Expr();
}

bool recognize(Node& node, const Expr& value, const Expr& root, bool reciprocal) {
  const Expr radicand = matchRoot(root, reciprocal);
  const std::optional<Mean> mean = radicand ? matchMean(node, radicand) : std::nullopt;
  if (!mean || !(mean->offset >= 0)) return false;
  const Expr square = throughMaps(mean->element);
  if (square->kind != ExprKind::Mul || !sameValue(square->operands[0], square->operands[1])) {
    return false;
  }
  const Expr raw = matchCentered(node, value, mean->axes);
  const Expr squaredRaw = matchCentered(node, square->operands[0], mean->axes);
  const bool isCentered = raw && squaredRaw && sameValue(raw, squaredRaw);
  if (!isCentered && !sameValue(value, square->operands[0])) return false;

  node.primitive = Primitive::Normalize;
  node.normalizer = isCentered ? Normalizer::Standardize : Normalizer::RootMeanSquare;
  node.operands = {isCentered ? raw : value};
  node.result = accumulator(ScalarType::Float);
  node.axes = mean->axes;
  node.epsilon = mean->offset;
  node.origins = joinOrigins(*mean->sum, node);
  return true;
}

void recognize(Node& node) {
  const Expr result = node.result;
  if (result->type != ScalarType::Float) return;
  const std::vector<Expr>& sides = result->operands;
  if (result->kind == ExprKind::Div) recognize(node, sides[0], sides[1], false);
  if (result->kind == ExprKind::Mul && !recognize(node, sides[0], sides[1], true)) {
    recognize(node, sides[1], sides[0], true);
  }
}

}  // namespace

Error recognizeNorms(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (node->primitive == Primitive::Map) recognize(*node);
    }
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
