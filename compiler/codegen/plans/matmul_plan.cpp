#include "compiler/codegen/plans/matmul_plan.h"

#include <algorithm>
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/support/error.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

namespace {

/// Priorities above any count of elements. A matrix-vector product is bound by its weights, so it
/// has the last word.
constexpr double kTilePriority = 1e30;
constexpr double kVectorPriority = 1e31;

/// How many times a tile uses each element of an operand that `shared` does not vary.
double reuseAcross(const AxisGroup& shared) {
  double count = 1;
  for (const Axis& axis : shared.axes) count *= static_cast<double>(axis.extent.max());
  return std::clamp(count, 1.0, kTileReuse);
}

double productWork(const Node& node, const MatmulPlan& plan, unsigned packedAxis) {
  // Weights can be packed to suit the columns, and a bias is then one vector for a whole tile.
  const bool constantColumns = readsOnlyConstants(node.operands[plan.right]);
  const double fetches = (1 / reuseAcross(plan.rows) + 1 / reuseAcross(plan.columns)) / 2;
  return pointsOf(node.iterationSpace()) * fetches *
         (paddingFactor(node, packedAxis) + (constantColumns ? 0 : 1));
}

/// Whether a matrix-vector kernel saves more on a few rows than its empty dispatch costs on every
/// other run. Quantised weights are the sign of a model that is run a row at a time.
bool isBoundByWeights(const Node& node, const MatmulPlan& plan, const Target& target) {
  const Expr weight = largestLoad(node.operands[plan.right]);
  return weight && (weight->type == ScalarType::Int ||
                    pointsOf(weight->source->shape) >= target.preferences.matrixVectorWeights);
}

}  // namespace

unsigned depthVectorAxis(const Node& node) {
  const std::vector<unsigned> axes = innerAxes(node);
  auto extent = [&](unsigned axis) { return node.inner[axis - node.rank()].max(); };
  auto waste = [&](unsigned axis) {
    return static_cast<double>((4 - extent(axis) % 4) % 4) / static_cast<double>(extent(axis));
  };
  unsigned best = axes.back();
  if (extent(best) >= 8) return best;
  // A picture's three channels are one aligned fetch, which the taps of a small window are not.
  const int64_t taps = axes.size() > 1 ? extent(axes[axes.size() - 2]) : 0;
  if (extent(best) == 3 && taps < 8 && taps != 4) return best;
  for (unsigned axis : llvm::reverse(axes)) {
    if (waste(axis) < waste(best)) best = axis;
  }
  return best;
}

std::optional<MatmulPlan> planMatmul(const Node& node, unsigned packedAxis) {
  std::vector<unsigned> inner = innerAxes(node);
  if (node.shape.empty() || inner.empty() || elementCount(node.inner) == 0) return std::nullopt;
  MatmulPlan plan;
  Axis vectors{packedAxis, node.shape[packedAxis]};
  if (dependsOn(node.operands[0], packedAxis) && dependsOn(node.operands[1], packedAxis)) {
    int64_t size = groupSize(node, node.operands[0], packedAxis);
    if (size % 4 != 0) return std::nullopt;
    plan.batches.axes.push_back({packedAxis, floorDiv(vectors.extent, size), size});
    vectors.extent = size;
  } else if (dependsOn(node.operands[0], packedAxis)) {
    std::swap(plan.left, plan.right);
  }
  for (unsigned axis = 0; axis < node.rank(); ++axis) {
    if (axis == packedAxis) continue;
    bool inLeft = dependsOn(node.operands[plan.left], axis);
    bool inRight = dependsOn(node.operands[plan.right], axis);
    AxisGroup& group = !inRight ? plan.rows : (inLeft ? plan.batches : plan.columns);
    group.axes.push_back({axis, node.shape[axis]});
  }
  plan.columns.axes.push_back(vectors);
  plan.columns.width = 4;
  plan.depth = groupOf(node, inner, depthVectorAxis(node));
  return plan;
}

bool isTiledProduct(const Node& node, unsigned packedAxis) {
  if (node.primitive != Primitive::Contract) return false;
  const std::optional<MatmulPlan> plan = planMatmul(node, packedAxis);
  return plan && plan->rows.count().max() > kMostVectorRows;
}

IntExpr hasManyRows(const Node& node, const Target& target) {
  if (!isTiledProduct(node, node.layout->packedAxis)) return 1;
  const MatmulPlan plan = *planMatmul(node, node.layout->packedAxis);
  if (!isBoundByWeights(node, plan, target)) return 1;
  return min(max(plan.rows.count() - kMostVectorRows, 0), 1);
}

Access tiledAccess(const Node& node, unsigned packedAxis) {
  const MatmulPlan plan = *planMatmul(node, packedAxis);
  const double points = pointsOf(node.iterationSpace());
  const unsigned depth = plan.depth.vectorAxis();
  Access access{productWork(node, plan, packedAxis)};
  access.add(node.operands[plan.left], depth, points / reuseAcross(plan.columns));
  access.add(node.operands[plan.right], {depth, packedAxis}, points / reuseAcross(plan.rows));
  access.addResult(node, packedAxis);
  return access;
}

Access untiledAccess(const Node& node, unsigned packedAxis, ArrayRef<unsigned> innerAxes) {
  Access access = pointwiseAccess(node, packedAxis, innerAxes);
  if (!node.sumsProducts()) return access;
  if (const auto plan = planMatmul(node, packedAxis))
    access.work = productWork(node, *plan, packedAxis);
  return access;
}

void wishForWeights(std::vector<LayoutWish>& wishes, const KernelContext& context,
                    const MatmulPlan& plan, bool alongDepth) {
  const Node& node = context.node;
  // Layers that share a shader have one stride along the depth, so theirs is a block that all fill.
  const unsigned block = context.target.preferences.fewPipelines ? 8 : 64;
  const double priority =
      plan.rows.count().max() > kMostVectorRows ? kTilePriority : kVectorPriority;
  for (size_t i = plan.right; i < node.operands.size(); i += 2) {
    for (const Expr& load : loadsOf(node.operands[i])) {
      const Node& weight = *load->source;
      const std::optional<unsigned> depth = axisAlong(load, plan.depth.vectorAxis());
      const std::optional<unsigned> columns = axisAlong(load, plan.columns.vectorAxis());
      // Quantisation groups run along the depth.
      if (depth && (alongDepth || load->type == ScalarType::Int || !columns)) {
        addWish(wishes, node, weight, {.packedAxis = *depth}, priority);
      } else if (columns) {
        const bool wholeBlocks = mod(weight.shape[*columns], block) == 0;
        addWish(wishes, node, weight, {.packedAxis = *columns, .block = wholeBlocks ? block : 0},
                priority);
      }
    }
  }
}

double matmulCost(const KernelContext& context, const MatmulPlan& plan,
                  llvm::function_ref<double(TypicalSize)> cost) {
  return isBoundByWeights(context.node, plan, context.target) ? cost({1}) : costOverSizes(cost);
}

std::string describeMatmul(const Node& node, const MatmulPlan& plan) {
  std::string text = concat(plan.batches.count().max(), "x", plan.rows.count().max(), "x",
                            plan.columns.count().max() * 4, " over");
  for (const Axis& axis : plan.depth.axes) text += concat(" ", axis.extent.max());
  for (unsigned operand : {plan.left, plan.right}) {
    if (Expr load = largestLoad(node.operands[operand])) {
      text += concat(" ", nameOf(storedTypeOf(*load->source)));
    }
  }
  return text;
}

}  // namespace vkc
