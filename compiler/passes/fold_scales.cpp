// y = contract(x, w) * scale + shift is contract(x, w * scale) + shift, if the scale varies only
// with axes of w. Fusion has by now put the whole expression in the contraction's epilogue.
#include <cmath>

#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/half_limits.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

constexpr double kLargestFoldedWeight = 6e4;

bool isConstantLoad(const Expr& expr) {
  return expr->kind == ExprKind::Load && expr->operands.empty() &&
         expr->type == ScalarType::Float && expr->source->primitive == Primitive::Constant;
}

/// A product `(accumulator [+ bias]) * scale` in an epilogue.
struct Scaling {
  Expr product;
  Expr bias;
  Expr scale;
};

/// Finds one through which every use of the accumulator goes.
std::optional<Scaling> findScaling(const Expr& result) {
  std::optional<Scaling> found;
  walk(result, [&](const Expr& expr) {
    if (found || expr->kind != ExprKind::Mul || !isConstantLoad(expr->operands[1])) return;
    const Expr& scaled = expr->operands[0];
    if (scaled->kind == ExprKind::Accumulator) {
      found = {expr, floatLiteral(0), expr->operands[1]};
    } else if (scaled->kind == ExprKind::Add &&
               scaled->operands[0]->kind == ExprKind::Accumulator &&
               isConstantLoad(scaled->operands[1])) {
      found = {expr, scaled->operands[1], expr->operands[1]};
    }
  });
  if (!found) return std::nullopt;
  Expr stand = load(found->scale->source, found->scale->indices);
  const Expr rest = rewrite(
      result, [&](const Expr& expr) { return sameExpr(expr, found->product) ? stand : Expr(); });
  return usesAccumulator(rest) ? std::nullopt : found;
}

/// `scale` in the coordinates of the tensor that `weight` loads, if it varies only with its axes.
Expr inWeightCoordinates(const Node& node, const Expr& weight, const Expr& scale) {
  Indices coordinates = coordinatesOf(node.iterationSpace());
  Indices own = coordinatesOf(weight->source->shape);
  Indices mapped(coordinates.size());
  for (unsigned axis = 0; axis < coordinates.size(); ++axis) {
    if ((scale->axes & coordinates[axis].axes()) == 0) continue;
    auto found = llvm::find(weight->indices, coordinates[axis]);
    if (found == weight->indices.end()) return {};
    mapped[axis] = own[found - weight->indices.begin()];
  }
  return reindex(scale, mapped);
}

/// Whether the weights of some channel would come near the subnormals of halves.
bool wouldVanish(const Statistics& weights, const Statistics& scales) {
  return scales.least < 1 && scales.least * weights.rms < kLeastRms;
}

PartialSums rescaled(const PartialSums& sums, const Statistics& before, const Statistics& after) {
  const Statistics unit{.largest = 1};
  return {sums.largest * boundOnSum(unit, after, kLongestHalfSum) /
              boundOnSum(unit, before, kLongestHalfSum),
          sums.typical * after.rms / before.rms};
}

bool allBelow(const Tensor& tensor, double limit) {
  for (int64_t i = 0; i < tensor.elementCount(); ++i) {
    if (!(std::abs(tensor.get(i)) < limit)) return false;
  }
  return true;
}

void foldScale(Function& function, Node& node, ArrayRef<std::vector<Node*>> users) {
  Expr weight = node.operands[1];
  // A weight that other nodes read as well would be stored twice.
  if (!isConstantLoad(weight) || users[weight->source->id].size() != 1 ||
      weight->source->dtype == DType::BF16 ||
      llvm::any_of(weight->indices, [](const IntExpr& index) { return index.hasSymbols(); })) {
    return;
  }
  std::optional<Scaling> scaling = findScaling(node.result);
  if (!scaling || scaling->scale->indices.empty() ||
      llvm::any_of(scaling->scale->indices, [](auto& index) { return index.hasSymbols(); })) {
    return;
  }
  Expr scale = inWeightCoordinates(node, weight, scaling->scale);
  if (!scale) return;

  const Node& old = *weight->source;
  // Under fp16, find_hazards has measured it.
  std::optional<Statistics> before = old.evidence.values;
  if (!before && old.dtype == DType::F16) before = Statistics::of(old.data);
  const bool isHalf = before && (old.dtype == DType::F16 || old.evidence.hazard == Hazard::None);
  if (isHalf && wouldVanish(*before, Statistics::of(scale->source->data))) return;

  Node scaled = makeMap(weight->source->shape, loadInPlace(weight->source) * scale);
  if (weight->source->dtype == DType::F16) scaled.dtype = DType::F16;
  Node folded = makeConstant(evaluateConstant(scaled));
  if (!allBelow(folded.data, kLargestFoldedWeight)) return;
  folded.evidence.hazard = old.evidence.hazard;
  if (std::optional<PartialSums>& sums = node.evidence.sums; sums && before) {
    const PartialSums after = rescaled(*sums, *before, Statistics::of(folded.data));
    if (fitsHalves(*sums) && !fitsHalves(after)) return;
    sums = after;
  }
  node.operands[1] = load(function.add(std::move(folded)), weight->indices);
  Expr unscaled = accumulator(ScalarType::Float) + scaling->bias * scaling->scale;
  if (scaling->bias->kind == ExprKind::Literal) unscaled = accumulator(ScalarType::Float);
  node.result = rewrite(node.result, [&](const Expr& expr) {
    return sameExpr(expr, scaling->product) ? unscaled : Expr();
  });
}

}  // namespace

Error foldScales(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    std::vector<std::vector<Node*>> users = function.users();
    for (Node* node : function.nodes().vec()) {
      if (node->primitive == Primitive::Contract) foldScale(function, *node, users);
    }
    function.sortNodes();
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
