// x * rsqrt(mean(x * x) + epsilon), however it is spelled, becomes one Normalize; and if x is
// y - mean(y), that goes in too. A weight and a bias that follow are left for fusion. So does a
// softmax or its logarithm that is spelled with the maximum taken off.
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

/// A reduction of `element` over `axes`, in the coordinates of the node that reads it.
struct Row {
  Expr element;
  std::vector<unsigned> axes;
  const Node* reduce = nullptr;
  /// For a mean: what is added to it.
  double offset = 0;
};

/// The axes of `user` along which `total` is broadcast stand for its inner axes, in their order.
std::optional<Row> align(const Node& user, const Expr& total) {
  const Node& reduce = *total->source;
  Row row{.reduce = &reduce};
  for (unsigned axis = 0; axis < user.rank(); ++axis) {
    if (user.shape[axis] != 1 && !dependsOn(total, axis)) row.axes.push_back(axis);
  }
  Indices point = total->indices;
  auto axis = row.axes.begin();
  for (const IntExpr& extent : reduce.inner) {
    if (extent != 1 && (axis == row.axes.end() || user.shape[*axis] != extent)) return {};
    point.push_back(extent == 1 ? 0 : IntExpr::coordinate(*axis++, extent));
  }
  if (axis != row.axes.end() || row.axes.empty()) return std::nullopt;
  row.element = reindex(reduce.operands[0], point);
  return row;
}

bool loadsReduction(const Expr& expr, Combiner combiner) {
  return expr->kind == ExprKind::Load && expr->operands.empty() &&
         expr->source->primitive == Primitive::Reduce && expr->source->combiner == combiner;
}

/// The size that `expr` is, as a float.
std::optional<IntExpr> sizeIn(const Expr& given) {
  const Expr expr = throughMaps(given);
  const Expr size = expr->kind == ExprKind::ToFloat ? throughMaps(expr->operands[0]) : Expr();
  if (!size || size->kind != ExprKind::Index || !size->operands.empty() || size->axes != 0)
    return std::nullopt;
  return size->indices[0];
}

/// `factor * sum / divisor + offset`, if that is a mean plus an offset.
std::optional<Row> alignMean(const Node& user, const Expr& sum, double factor,
                             const IntExpr& divisor, double offset) {
  const IntExpr count = elementCount(sum->source->inner);
  const int64_t ratio = count.max() / std::max<int64_t>(divisor.max(), 1);
  if (count != divisor * ratio || !(std::abs(factor * static_cast<double>(ratio) - 1) < 1e-6))
    return std::nullopt;
  std::optional<Row> mean = align(user, sum);
  if (mean) mean->offset = offset;
  return mean;
}

std::optional<Row> matchMean(const Node& user, Expr expr) {
  // The whole is `factor * expr / divisor + offset`.
  double factor = 1;
  IntExpr divisor = 1;
  double offset = 0;
  Expr sum;
  for (unsigned step = 0; step < kMostSteps; ++step) {
    expr = throughMaps(expr);
    if (expr->kind == ExprKind::Accumulator) return alignMean(user, sum, factor, divisor, offset);
    if (expr->kind == ExprKind::Load) {
      if (sum || !loadsReduction(expr, Combiner::Sum)) return std::nullopt;
      sum = expr;
      expr = sum->source->result;
      continue;
    }
    const ExprKind kind = expr->kind;
    if (kind != ExprKind::Add && kind != ExprKind::Mul && kind != ExprKind::Div) break;
    if (kind == ExprKind::Div && divisor == 1) {
      divisor = sizeIn(expr->operands[1]).value_or(1);
      if (divisor != 1) {
        expr = Expr(expr->operands[0]);
        continue;
      }
    }
    const unsigned side = kind != ExprKind::Div && literalValue(expr->operands[0]) ? 0 : 1;
    const std::optional<double> number = literalValue(expr->operands[side]);
    if (!number || (kind == ExprKind::Add && divisor != 1)) break;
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
  const std::optional<Row> mean = matchMean(user, expr->operands[1]);
  const bool matches = mean && mean->offset == 0 && axes.equals(mean->axes) &&
                       sameValue(mean->element, expr->operands[0]);
  return matches ? expr->operands[0] : Expr();
}

void becomeNormalize(Node& node, Normalizer normalizer, const Expr& operand, const Row& row) {
  node.primitive = Primitive::Normalize;
  node.normalizer = normalizer;
  node.operands = {operand};
  node.result = accumulator(ScalarType::Float);
  node.axes = row.axes;
  node.epsilon = row.offset;
  node.origins = joinOrigins(*row.reduce, node);
}

/// The operand of `expr`, if that is the function `kind`.
Expr argumentOf(const Expr& expr, ExprKind kind) {
  const Expr call = expr ? throughMaps(expr) : expr;
  return call && call->kind == kind ? call->operands[0] : Expr();
}

std::optional<Row> matchReduction(const Node& user, const Expr& expr, Combiner combiner) {
  const Expr total = throughMaps(expr);
  const bool isBare =
      loadsReduction(total, combiner) && total->source->result->kind == ExprKind::Accumulator;
  return isBare ? align(user, total) : std::nullopt;
}

/// `shifted` should be x - max(x), and `sum` the sum of its exponentials. Either may be null.
void recognizeSoftmax(Node& node, Normalizer normalizer, const Expr& shifted, const Expr& sum) {
  const Expr x = argumentOf(shifted, ExprKind::Sub);
  if (!x || !sum) return;
  const std::optional<Row> peak =
      matchReduction(node, throughMaps(shifted)->operands[1], Combiner::Max);
  const std::optional<Row> total = matchReduction(node, sum, Combiner::Sum);
  if (!peak || !total || peak->axes != total->axes || !sameValue(peak->element, x)) return;
  const Expr exponent = argumentOf(total->element, ExprKind::Exp);
  if (exponent && sameValue(exponent, shifted)) becomeNormalize(node, normalizer, x, *total);
}

bool recognize(Node& node, const Expr& value, const Expr& root, bool reciprocal) {
  const Expr radicand = matchRoot(root, reciprocal);
  const std::optional<Row> mean = radicand ? matchMean(node, radicand) : std::nullopt;
  if (!mean || !(mean->offset >= 0)) return false;
  const Expr square = throughMaps(mean->element);
  if (square->kind != ExprKind::Mul || !sameValue(square->operands[0], square->operands[1])) {
    return false;
  }
  const Expr raw = matchCentered(node, value, mean->axes);
  const Expr squaredRaw = matchCentered(node, square->operands[0], mean->axes);
  const bool isCentered = raw && squaredRaw && sameValue(raw, squaredRaw);
  if (!isCentered && !sameValue(value, square->operands[0])) return false;

  becomeNormalize(node, isCentered ? Normalizer::Standardize : Normalizer::RootMeanSquare,
                  isCentered ? raw : value, *mean);
  return true;
}

void recognize(Node& node) {
  const Expr result = node.result;
  if (result->type != ScalarType::Float) return;
  const std::vector<Expr>& sides = result->operands;
  if (result->kind == ExprKind::Div && !recognize(node, sides[0], sides[1], false)) {
    recognizeSoftmax(node, Normalizer::Softmax, argumentOf(sides[0], ExprKind::Exp), sides[1]);
  }
  if (result->kind == ExprKind::Sub) {
    recognizeSoftmax(node, Normalizer::LogSoftmax, sides[0], argumentOf(sides[1], ExprKind::Log));
  }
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
