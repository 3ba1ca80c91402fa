// Matrix products (GEMM) and convolutions on matrix units, or tensor cores:
// kernels/cooperative_matmul.glsl.
#include <cmath>
#include "compiler/codegen/families/shared/cooperative.h"
#include "compiler/codegen/families/shared/matmul.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

struct CooperativeTiling {
  int64_t rows = 0;
  int64_t columns = 0;
  /// The subgroups along the rows, the columns and the depth.
  int64_t down = 1;
  int64_t across = 1;
  int64_t slices = 1;
  int64_t depth = 0;

  std::string name() const {
    return concat(rows, "x", columns, "x", depth, " by ", down, "x", across, "x", slices);
  }
  int64_t subgroups() const { return down * across * slices; }
  IntExpr groups(const MatmulPlan& plan) const {
    return plan.batches.count() * ceilDiv(plan.rows.count(), rows) *
           ceilDiv(plan.columns.count(), columns / 4);
  }
  int64_t sharedBytes(const MatrixShape& shape) const {
    return 16 * std::max((rows + columns) * (depth / 8 + 1),
                         slices * down * shape.m * (columns / 4 + 1));
  }
};

/// In cycles: the waits of the workgroups that a core holds at once, and then the work of all that
/// it runs.
double estimate(const CooperativeTiling& tiling, const MatmulPlan& plan, const MatrixShape& shape,
                const KernelContext& context, TypicalSize size) {
  const Costs::Matrix& costs = context.target.costs.matrix;
  double perCore = std::ceil(size(tiling.groups(plan)) / coresOf(context.target));
  double rounds = size(ceilDiv(plan.depth.count(), tiling.depth / 4));
  auto rows = static_cast<double>(tiling.rows);
  auto columns = static_cast<double>(tiling.columns);
  auto depth = static_cast<double>(tiling.depth);
  auto slices = static_cast<double>(tiling.slices);
  auto invocations = static_cast<double>(tiling.subgroups() * context.variant.subgroupSize);

  double sharedLines = rows * static_cast<double>(tiling.across + 1) +
                       columns * static_cast<double>(tiling.down + 1);
  auto sharedBytes = static_cast<double>(tiling.sharedBytes(shape));
  double work =
      rounds * depth *
          (sharedLines / costs.sharedHalvesPerCycle + rows * columns / costs.productsPerCycle) +
      rows * columns * (slices + costs.epilogueSlices) / costs.sumsPerCycle +
      sharedBytes / costs.sharedBytesPerCycle;
  double fetches = (rows + columns) * depth / 8 / invocations;
  double registers =
      costs.baseRegisters + costs.fetchRegisters * fetches + rows * columns * slices / invocations;
  double room =
      std::min(costs.coreRegisters / (registers * invocations),
               static_cast<double>(context.target.limits.sharedMemoryBytes) / sharedBytes);
  double resident = std::clamp(std::floor(room), 1.0, perCore);
  return std::ceil(perCore / resident) * (rounds + costs.startRounds) *
             (costs.roundCycles + costs.fetchCycles * fetches) +
         perCore * work;
}

std::vector<Candidate> tilingsOf(const KernelContext& context, const MatmulPlan& plan,
                                 const MatrixShape& shape) {
  static constexpr CooperativeTiling kArrangements[] = {
      {128, 256, 2, 4, 1}, {128, 128, 2, 2, 1}, {128, 128, 2, 4, 1}, {128, 64, 4, 2, 1},
      {64, 128, 2, 4, 1},  {64, 64, 2, 2, 1},   {64, 64, 2, 2, 2},   {64, 32, 2, 1, 2},
      {64, 32, 2, 1, 4},   {32, 64, 1, 2, 2},   {32, 64, 1, 2, 4},   {64, 16, 4, 1, 1},
      {32, 32, 2, 2, 1},   {32, 32, 1, 1, 4},   {32, 32, 1, 1, 8},   {32, 16, 1, 1, 8},
      {16, 32, 1, 2, 2},   {16, 32, 1, 1, 8},   {16, 16, 1, 1, 2},   {16, 16, 1, 1, 8}};
  constexpr int64_t kMostFetches = 12;
  const Limits& limits = context.target.limits;
  std::vector<Candidate> tilings;
  for (CooperativeTiling tiling : kArrangements) {
    int64_t invocations = tiling.subgroups() * context.variant.subgroupSize;
    if (invocations > limits.workgroupInvocations ||
        tiling.subgroups() > limits.workgroupSubgroups ||
        tiling.rows % (tiling.down * shape.m) != 0 ||
        tiling.columns % (tiling.across * shape.n) != 0) {
      continue;
    }
    int64_t least = tiling.slices * shape.k;
    for (tiling.depth = least; tiling.depth <= invocations * 8; tiling.depth *= 2) {
      if (tiling.sharedBytes(shape) > limits.sharedMemoryBytes ||
          (tiling.rows + tiling.columns) * tiling.depth / 8 > kMostFetches * invocations ||
          (tiling.depth > least && tiling.depth >= plan.depth.count().max() * 8)) {
        break;
      }
      const double cost = matmulCost(context, plan, [&](TypicalSize size) {
        return estimate(tiling, plan, shape, context, size);
      });
      tilings.push_back({tiling.name(), cost, DType::F16});
    }
  }
  return tilings;
}

/// The epilogue's largest load of an activation, such as a residual, if it has little else to do.
Expr addendOf(const Node& node) {
  bool isSlow = false;
  walk(node.result, [&](const Expr& each) { isSlow |= hasTrait(each->kind, OpTrait::Slow); });
  const Expr load = largestLoad(node.result);
  const bool isAddend =
      load && load->type == ScalarType::Float && !load->source->data && !usesAccumulator(load);
  return isAddend && !isSlow ? load : Expr();
}

/// A store keeps the loads after it waiting. So a band's addends are all fetched by `loadAddend`
/// before the first `store`, which is given them.
void defineEpilogue(ShaderBuilder& shader, const MatmulPlan& plan) {
  const Expr addend = addendOf(shader.node);
  Accessor fetch(shader, "loadAddend");
  std::vector<Expr> lanes;
  for (const Indices& lane : plan.columns.lanes(resultPointOf(fetch, shader.node, plan)))
    lanes.push_back(addend ? reindex(addend, lane) : floatLiteral(0));
  fetch.returnVector(lanes);

  Node node = shader.node;
  node.result = rewrite(node.result, [&](const Expr& each) {
    return addend && sameExpr(each, addend) ? accumulator(ScalarType::Float, 1) : Expr();
  });
  Accessor store(shader, "store");
  const Indices point = resultPointOf(store, node, plan);
  const std::vector<Expr> sums = store.vector("sums", ScalarType::Float);
  const std::vector<Expr> addends = store.vector("addends", ScalarType::Float);
  storeResult(store, node, point, [&](size_t lane) {
    return std::vector{sums[lane], addends[lane]};
  });
  store.returnNothing();
  shader.define("HAS_ADDEND", int{static_cast<bool>(addend)});
  shader.define("ROWS", plan.rows.count());
  shader.define("COLUMNS", plan.columns.count());
}

class CooperativeMatmul : public MatmulFamily {
 public:
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    const MatrixShape* shape = matrixShapeFor(context);
    if (!shape || context.runs == KernelContext::FewRows) return {};
    return tilingsOf(context, planOf(context.node), *shape);
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const MatmulPlan plan = planOf(node);
    const auto [rows, columns, depth, down, across, slices] = numbersIn<6>(choice.configuration);
    const CooperativeTiling tiling{rows, columns, down, across, slices, depth};
    useCooperativeMatrices(shader, *matrixShapeFor(shader));
    IntExpr pairs = ceilDiv(plan.depth.count(), 2);

    Accessor left(shader, "loadLeft");
    IntExpr batch = left.position("batch", plan.batches.count());
    Indices point = pointAt(
        node, {{plan.batches, batch}, {plan.rows, left.position("row", plan.rows.count())}});
    returnOperandHalves(left, node, plan.left, plan.depth, point, left.position("pair", pairs));

    Accessor right(shader, "loadRight");
    batch = right.position("batch", plan.batches.count());
    IntExpr column = right.position("column", plan.columns.count() * 4);
    point = pointAt(node, {{plan.batches, batch}, {plan.columns, floorDiv(column, 4)}});
    point[plan.columns.vectorAxis()] = point[plan.columns.vectorAxis()] + mod(column, 4);
    returnOperandHalves(right, node, plan.right, plan.depth, point, right.position("pair", pairs));

    defineEpilogue(shader, plan);
    shader.define("DEPTH_PAIRS", pairs);
    shader.define("DEPTH_IS_WHOLE_TILES",
                  mod(pairs, tiling.depth / 8) == 0 && pairs.range().min > 0);
    shader.define("TILE_ROWS", tiling.rows);
    shader.define("TILE_COLUMNS", tiling.columns);
    shader.define("TILE_DEPTH", tiling.depth);
    shader.define("DOWN", tiling.down);
    shader.define("ACROSS", tiling.across);
    shader.define("SLICES", tiling.slices);
    return shader.finish(
        "matrix " + choice.configuration, {"cooperative.glsl", "cooperative_matmul.glsl"},
        tiling.subgroups() * shader.variant.subgroupSize, tiling.groups(plan) * choice.enabled);
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return "matrix " + describeMatmul(context.node, planOf(context.node));
  }
};

}  // namespace

const KernelFamily& cooperativeMatmulFamily() {
  static const CooperativeMatmul kFamily;
  return kFamily;
}

}  // namespace vkc
