// Products of a vector of floats and a matrix of quantised weights, as in a language model's
// decoding, by dot products of bytes: kernels/fixed_point.glsl.
#include <cmath>

#include "compiler/codegen/family.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/codegen/plans/matmul_plan.h"
#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/dequantization.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// The steps that are staged at a time, and the sums without weights that each has room for.
constexpr int64_t kRound = 64;
constexpr size_t kMostPlainSums = 2;
/// More columns than this at a time would not fit a Mali's registers.
constexpr size_t kColumnsInTurn = 2;
/// With fewer steps or vectors of the result than these, too few invocations share the staging.
constexpr int64_t kFewestSteps = 8;
constexpr int64_t kFewestColumns = 16;
constexpr int64_t kLargestTeam = 32;
/// The share of a GPU's busy invocations below which long rows wait on memory, not on arithmetic.
constexpr double kLeastLoad = 0.2;

// Instructions that the generated code takes on any GPU.
constexpr double kStartSlots = 60;
constexpr double kStagingSlotsPerElement = 10;
constexpr double kSlotsPerWeight = 1.3;

struct FixedPointPlan {
  /// The result's vectors along its packed axis, and its other axes.
  AxisGroup columns;
  AxisGroup lines;
  /// Within one step, no scale or offset changes.
  AxisGroup steps;
  /// What the weights multiply.
  Expr input;
  /// For each sum; absent for one that is the same in every column, such as a norm's.
  std::vector<std::optional<AffineWeight>> weights;
};

/// The sums are exact, so a zero point loses nothing by becoming an offset.
std::optional<AffineWeight> matchWeights(const Expr& operand) {
  if (std::optional<AffineWeight> weights = matchAffineWeight(operand)) return weights;
  const std::optional<Dequantization> parts = matchDequantization(operand);
  if (!parts || !parts->zeroPoint || parts->isInside) return std::nullopt;
  std::optional<AffineWeight> weights =
      matchAffineWeight(convert(parts->integers, ScalarType::Float));
  if (!weights) return std::nullopt;
  return AffineWeight{weights->integers, parts->scale,
                      floatLiteral(0) - parts->zeroPoint * parts->scale};
}

std::optional<FixedPointPlan> planOf(const Node& node, unsigned packedAxis) {
  const std::vector<unsigned> inner = innerAxes(node);
  if (!node.sumsProducts() || node.shape.empty() || inner.empty() || !isStatic(node.inner))
    return std::nullopt;
  std::vector<unsigned> others;
  for (unsigned axis = 0; axis < node.rank(); ++axis) {
    if (axis != packedAxis) others.push_back(axis);
  }
  FixedPointPlan plan{.columns = groupOf(node, {}, packedAxis),
                      .lines = groupOf(node, others),
                      .input = node.operands[0]};
  std::vector<Expr> parameters;
  for (size_t sum = 0; sum < node.accumulatorCount(); ++sum) {
    const auto& weights = plan.weights.emplace_back(matchWeights(node.operands[2 * sum + 1]));
    if (dependsOn(weights ? plan.input : reducedTerm(node, sum), packedAxis) ||
        (weights && !sameExpr(node.operands[2 * sum], plan.input))) {
      return std::nullopt;
    }
    if (weights) parameters.push_back(weights->scale);
    if (weights && weights->offset) parameters.push_back(weights->offset);
  }
  const auto isPlain = [](const auto& weights) { return !weights; };
  if (!plan.weights.front() || llvm::count_if(plan.weights, isPlain) > int64_t{kMostPlainSums})
    return std::nullopt;
  for (const unsigned width : {32, 16}) {
    plan.steps = groupOf(node, inner, depthVectorAxis(node), width);
    const auto holds = [&](const Expr& each) { return isSameInEveryLane(node, each, plan.steps); };
    if (mod(plan.steps.axes.back().extent, width) == 0 && llvm::all_of(parameters, holds))
      return plan;
  }
  return std::nullopt;
}

IntExpr groupsOf(const Node& node, const FixedPointPlan& plan, int64_t teams, bool forFewRows) {
  IntExpr lines = plan.lines.count();
  if (forFewRows) {
    const MatmulPlan product = *planMatmul(node, node.layout->packedAxis);
    const AxisGroup outerColumns{ArrayRef(product.columns.axes).drop_back().vec()};
    lines = min(lines, product.batches.count() * outerColumns.count() * kMostVectorRows);
  }
  return lines * ceilDiv(plan.columns.count(), teams);
}

/// The input over one step, and then that step's part of each sum without weights.
void defineLoadStep(ShaderBuilder& shader, const FixedPointPlan& plan) {
  Accessor accessor(shader, "loadStep");
  const IntExpr line = accessor.position("line", plan.lines.count());
  const IntExpr step = accessor.position("step", plan.steps.count());
  const std::vector<Indices> points =
      plan.steps.lanes(pointAt(shader.node, {{plan.lines, line}, {plan.steps, step}}));
  const auto over = [&](const Expr& term) {
    std::vector<Expr> values;
    for (const Indices& point : points) values.push_back(reindex(term, point));
    return values;
  };
  std::vector<Expr> lanes = over(plan.input);
  for (size_t sum = 0; sum < plan.weights.size(); ++sum) {
    if (!plan.weights[sum])
      lanes.push_back(combineAll(Combiner::Sum, over(reducedTerm(shader.node, sum))));
  }
  lanes.resize(points.size() + 4, floatLiteral(0));
  accessor.returnVectors(lanes);
}

/// One step of the input, as the kernel stages it.
struct StagedStep {
  /// Words of the levels' high bytes, and of their low ones.
  std::vector<Expr> high;
  std::vector<Expr> low;
  Expr scale;
  Expr sumOfLevels;
};

/// For each of the `columns`, the sum of the products of `step` with its weights.
std::vector<Expr> multiply(Accessor& accessor, const StagedStep& step, const AffineWeight& weights,
                           ArrayRef<Indices> columns, const AxisGroup& steps) {
  std::vector<std::vector<Expr>> loads;
  for (const Indices& column : columns) {
    loads.emplace_back();
    for (const Indices& point : steps.lanes(column))
      loads.back().push_back(reindex(weights.integers, point));
  }
  // The columns take turns, so that no dot product waits for the one before it.
  std::vector highs(columns.size(), intLiteral(0));
  std::vector lows = highs;
  for (size_t word = 0; word < step.high.size(); ++word) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const Expr bytes = accessor.bytesOf(ArrayRef(loads[i]).slice(4 * word, 4),
                                          /*asUnsigned=*/accessor.mixesSigns());
      highs[i] = accessor.dotOfBytes(highs[i], step.high[word], bytes);
      lows[i] = accessor.dotOfBytes(lows[i], step.low[word], bytes);
    }
  }
  // Each weight is at the top of its byte.
  const double unit = std::exp2(static_cast<int>(bitWidth(weights.integers->source->dtype)) - 8);
  std::vector<Expr> sums;
  for (const auto& [column, high, low] : llvm::zip(columns, highs, lows)) {
    Expr sum = convert(high * intLiteral(256) + low, ScalarType::Float);
    if (accessor.mixesSigns()) sum = sum - step.sumOfLevels * floatLiteral(128);
    sum = sum * (step.scale * floatLiteral(unit)) * reindex(weights.scale, column);
    if (weights.offset) sum = sum + step.sumOfLevels * step.scale * reindex(weights.offset, column);
    sums.push_back(sum);
  }
  return sums;
}

void defineAddStep(ShaderBuilder& shader, const FixedPointPlan& plan) {
  Accessor accessor(shader, "addStep");
  const IntExpr line = accessor.position("line", plan.lines.count());
  const IntExpr column = accessor.position("column", plan.columns.count());
  const IntExpr step = accessor.position("step", plan.steps.count());
  const std::vector<Indices> lanes = plan.columns.lanes(
      pointAt(shader.node, {{plan.lines, line}, {plan.columns, column}, {plan.steps, step}}));
  const std::vector<Expr> levels =
      accessor.vectors("levels", ScalarType::Int, plan.steps.width / 8);
  const std::vector<Expr> rest = accessor.vector("rest", ScalarType::Float);
  std::vector<Expr> totals = accessor.vectors("totals", ScalarType::Float, plan.weights.size());

  StagedStep staged{.scale = rest[0], .sumOfLevels = rest[1]};
  for (size_t i = 0; i < levels.size(); ++i)
    (i / 4 % 2 == 0 ? staged.high : staged.low).push_back(levels[i]);
  bool sumsLevels = accessor.mixesSigns();
  size_t nextPlain = 2;
  for (size_t sum = 0; sum < plan.weights.size(); ++sum) {
    const std::optional<AffineWeight>& weights = plan.weights[sum];
    const llvm::MutableArrayRef<Expr> total(&totals[4 * sum], 4);
    if (!weights) {
      std::fill(total.begin(), total.end(), total[0] + rest[nextPlain++]);
      continue;
    }
    if (weights->offset) sumsLevels = true;
    for (size_t first = 0; first < lanes.size(); first += kColumnsInTurn) {
      const ArrayRef<Indices> columns =
          ArrayRef(lanes).drop_front(first).take_front(kColumnsInTurn);
      const std::vector<Expr> parts = multiply(accessor, staged, *weights, columns, plan.steps);
      for (size_t i = 0; i < parts.size(); ++i)
        total[first + i] = accessor.computed(total[first + i] + parts[i]);
    }
  }
  accessor.returnVectors(totals);
  shader.define("SUMS_LEVELS", int{sumsLevels});
}

/// In microseconds.
double estimate(const KernelContext& context, const FixedPointPlan& plan, int64_t team,
                int64_t workgroup, TypicalSize size) {
  const double steps = size(plan.steps.count());
  const double staging = steps * kStagingSlotsPerElement / static_cast<double>(workgroup);
  const double products = std::ceil(steps / static_cast<double>(team)) * kSlotsPerWeight * 4 *
                          static_cast<double>(plan.weights.size());
  const IntExpr groups =
      groupsOf(context.node, plan, workgroup / team, context.runs == KernelContext::FewRows);
  // Fewer invocations than fill the GPU take as long as that many.
  const double lanes =
      std::max<double>(size(groups * workgroup), context.target.preferences.busyInvocations);
  return lanes * (kStartSlots + (staging + products) * plan.steps.width) /
         context.target.costs.tiles.slotsPerMicrosecond;
}

/// Then the `reduce` family is faster, as it has larger teams and smaller workgroups.
bool leavesGpuIdle(const KernelContext& context, const FixedPointPlan& plan) {
  const IntExpr teams = groupsOf(context.node, plan, 1, context.runs == KernelContext::FewRows);
  return plan.steps.count().max() > kLargestTeam / 2 &&
         static_cast<double>(teams.max() * kLargestTeam) <
             kLeastLoad * context.target.preferences.busyInvocations;
}

class FixedPoint : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned packedAxis) const override {
    return planOf(node, packedAxis).has_value();
  }

  // It reads its operands as the kernel does that other programs have in its place.
  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    return reduceFamily().access(node, packedAxis);
  }
  std::vector<LayoutWish> wishes(const KernelContext& context,
                                 const KernelChoice& choice) const override {
    return reduceFamily().wishes(context, choice);
  }

  std::vector<Candidate> candidates(const KernelContext& context) const override {
    const Node& node = context.node;
    const Target& target = context.target;
    const FixedPointPlan plan = *planOf(node, context.packedAxis());
    // The levels have more digits than halves, so they serve wherever halves would.
    if (!node.fitsHalves || !context.variant.features.hasDotProducts() || readsBytes(plan.input) ||
        (context.runs != KernelContext::FewRows && isTiledProduct(node, context.packedAxis())) ||
        plan.steps.count().max() < kFewestSteps || plan.columns.count().max() < kFewestColumns) {
      return {};
    }
    if (leavesGpuIdle(context, plan)) return {};
    std::vector<Candidate> candidates;
    const int64_t stagedVectors = kRound * (plan.steps.width / 8 + 1);
    for (const int64_t workgroup : {256, 128}) {
      if (workgroup > context.workgroupSize(workgroup) ||
          (stagedVectors + workgroup) * kVectorBytes > target.limits.sharedMemoryBytes) {
        continue;
      }
      for (const int64_t team : {kLargestTeam / 4, kLargestTeam / 2, kLargestTeam}) {
        if (team > plan.steps.count().max()) continue;
        const double cost = costOverSizes(
            [&](TypicalSize size) { return estimate(context, plan, team, workgroup, size); });
        candidates.push_back({concat(team, " of ", workgroup), cost, DType::I8});
      }
    }
    return candidates;
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const FixedPointPlan plan = *planOf(shader.node, shader.packedAxis());
    const auto [team, workgroup] = numbersIn<2>(choice.configuration);
    defineLoadStep(shader, plan);
    defineAddStep(shader, plan);
    defineStoreOfTotals(shader, resultVectors(shader.node));
    shader.define("COLUMNS", plan.columns.count());
    shader.define("GROUPS_ACROSS", ceilDiv(plan.columns.count(), workgroup / team));
    shader.define("STEPS", plan.steps.count());
    shader.define("STEP_VECTORS", plan.steps.width / 4);
    shader.define("ROUND", kRound);
    shader.define("TEAM_SIZE", team);
    shader.define("TEAM_STRIDE", 1);
    const IntExpr groups =
        groupsOf(shader.node, plan, workgroup / team, /*forFewRows=*/choice.enabled != 1);
    return shader.finish("fixed-point dot " + choice.configuration,
                         {"team.glsl", "fixed_point.glsl"}, workgroup, groups * choice.enabled);
  }

 private:
  /// Then the input needs no rounding, and the `reduce` family multiplies it as it is.
  static bool readsBytes(const Expr& input) {
    const std::optional<Dequantization> parts = matchDequantization(input);
    return parts && loadsNarrowIntegers(parts->integers);
  }
};

}  // namespace

const KernelFamily& fixedPointFamily() {
  static const FixedPoint kFamily;
  return kFamily;
}

}  // namespace vkc
