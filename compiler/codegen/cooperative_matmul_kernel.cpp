#include <cmath>

#include "compiler/codegen/kernels.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// About how many resident invocations it takes to keep one core of a desktop GPU busy.
constexpr double kInvocationsPerCore = 1024;
constexpr double kRegistersPerCore = 65536;

struct CooperativeTiling {
  int64_t rows = 0;
  int64_t columns = 0;
  /// The subgroups along the rows, the columns and the depth.
  int64_t down = 1;
  int64_t across = 1;
  int64_t slices = 1;
  int64_t depth = 0;
  double cost = 0;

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
/// it runs. The rates are fitted to the timings that `vkc tune` gives on an H100.
double estimate(const CooperativeTiling& tiling, const MatmulPlan& plan, const MatrixShape& shape,
                const ShaderBuilder& shader, TypicalSize size) {
  double cores = std::max(1.0, shader.target.preferences.busyInvocations / kInvocationsPerCore);
  double perCore = std::ceil(size(tiling.groups(plan)) / cores);
  double rounds = size(ceilDiv(plan.depth.count(), tiling.depth / 4));
  auto rows = static_cast<double>(tiling.rows);
  auto columns = static_cast<double>(tiling.columns);
  auto depth = static_cast<double>(tiling.depth);
  auto slices = static_cast<double>(tiling.slices);
  auto invocations = static_cast<double>(tiling.subgroups() * shader.variant.subgroupSize);

  double sharedLines = rows * static_cast<double>(tiling.across + 1) +
                       columns * static_cast<double>(tiling.down + 1);
  auto sharedBytes = static_cast<double>(tiling.sharedBytes(shape));
  double work = rounds * depth * (sharedLines / 116 + rows * columns / 2460) +
                rows * columns * (slices + 5.4) / 14.6 + sharedBytes / 33;
  double fetches = (rows + columns) * depth / 8 / invocations;
  double registers = 80 + 8 * fetches + rows * columns * slices / invocations;
  double room = std::min(kRegistersPerCore / (registers * invocations),
                         static_cast<double>(shader.target.limits.sharedMemoryBytes) / sharedBytes);
  double resident = std::clamp(std::floor(room), 1.0, perCore);
  return std::ceil(perCore / resident) * (rounds + 0.76) * (290 + 41 * fetches) + perCore * work;
}

std::vector<CooperativeTiling> tilingsOf(const ShaderBuilder& shader, const MatmulPlan& plan,
                                         const MatrixShape& shape) {
  static constexpr CooperativeTiling kArrangements[] = {
      {128, 256, 2, 4, 1}, {128, 128, 2, 2, 1}, {128, 128, 2, 4, 1}, {128, 64, 4, 2, 1},
      {64, 128, 2, 4, 1},  {64, 64, 2, 2, 1},   {64, 64, 2, 2, 2},   {64, 32, 2, 1, 2},
      {64, 32, 2, 1, 4},   {32, 64, 1, 2, 2},   {32, 64, 1, 2, 4},   {64, 16, 4, 1, 1},
      {32, 32, 2, 2, 1},   {32, 32, 1, 1, 4},   {32, 32, 1, 1, 8},   {32, 16, 1, 1, 8},
      {16, 32, 1, 2, 2},   {16, 32, 1, 1, 8},   {16, 16, 1, 1, 2},   {16, 16, 1, 1, 8}};
  constexpr int64_t kMostFetches = 12;
  const Limits& limits = shader.target.limits;
  std::vector<CooperativeTiling> tilings;
  for (CooperativeTiling tiling : kArrangements) {
    int64_t invocations = tiling.subgroups() * shader.variant.subgroupSize;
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
      tiling.cost = matmulCost(shader.node, plan, [&](TypicalSize size) {
        return estimate(tiling, plan, shape, shader, size);
      });
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace

const MatrixShape* matrixShapeFor(const ShaderBuilder& shader) {
  // Rounding the operands to halves is no loss only where the model is computed in halves anyway.
  if (shader.node.dtype != DType::F16 || shader.variant.subgroupSize == 0) return nullptr;
  const MatrixShape* best = nullptr;
  for (const MatrixShape& shape : shader.variant.features.matrixShapes) {
    bool usable = shape.type == MatrixShape::Float16 && shape.k % 8 == 0 && shape.n % 8 == 0;
    if (usable && (!best || shape.m * shape.n * shape.k > best->m * best->n * best->k))
      best = &shape;
  }
  return best;
}

void useCooperativeMatrices(ShaderBuilder& shader, const MatrixShape& shape) {
  shader.useSubgroups();
  shader.requireExtension("GL_KHR_cooperative_matrix");
  shader.requireExtension("GL_KHR_memory_scope_semantics");
  shader.requireExtension("GL_EXT_shader_explicit_arithmetic_types_float16");
  shader.define("MATRIX_M", shape.m);
  shader.define("MATRIX_N", shape.n);
  shader.define("MATRIX_K", shape.k);
}

void returnOperandHalves(Accessor& accessor, const Node& node, unsigned operand,
                         const AxisGroup& group, const Indices& point, const IntExpr& pair) {
  std::vector<Expr> lanes;
  for (const IntExpr& vector : {pair * 2, pair * 2 + 1}) {
    Indices start = point;
    group.advance(start, vector);
    Expr exists = nonNegative(group.count() - 1 - vector);
    for (const Expr& lane : operandVector(node, operand, group, start)) {
      lanes.push_back(select(exists, lane, floatLiteral(0)));
    }
  }
  accessor.returnHalves(lanes);
}

std::optional<ShaderSource> generateCooperativeMatmul(ShaderBuilder& shader, const MatmulPlan& plan,
                                                      const IntExpr& enabled) {
  const Node& node = shader.node;
  const MatrixShape* shape = matrixShapeFor(shader);
  if (!shape) return std::nullopt;
  std::vector<CooperativeTiling> tilings = tilingsOf(shader, plan, *shape);
  if (tilings.empty()) return std::nullopt;
  CooperativeTiling tiling = shader.choose("matrix " + describeMatmul(node, plan), tilings);
  useCooperativeMatrices(shader, *shape);
  IntExpr pairs = ceilDiv(plan.depth.count(), 2);

  Accessor left(shader, "loadLeft");
  IntExpr batch = left.position("batch", plan.batches.count());
  Indices point =
      pointAt(node, {{plan.batches, batch}, {plan.rows, left.position("row", plan.rows.count())}});
  returnOperandHalves(left, node, plan.left, plan.depth, point, left.position("pair", pairs));

  Accessor right(shader, "loadRight");
  batch = right.position("batch", plan.batches.count());
  IntExpr column = right.position("column", plan.columns.count() * 4);
  point = pointAt(node, {{plan.batches, batch}, {plan.columns, floorDiv(column, 4)}});
  point[plan.columns.vectorAxis()] = point[plan.columns.vectorAxis()] + mod(column, 4);
  returnOperandHalves(right, node, plan.right, plan.depth, point, right.position("pair", pairs));

  defineMatmulResult(shader, plan);
  shader.define("DEPTH_PAIRS", pairs);
  shader.define("DEPTH_IS_WHOLE_TILES", mod(pairs, tiling.depth / 8) == 0 && pairs.range().min > 0);
  shader.define("TILE_ROWS", tiling.rows);
  shader.define("TILE_COLUMNS", tiling.columns);
  shader.define("TILE_DEPTH", tiling.depth);
  shader.define("DOWN", tiling.down);
  shader.define("ACROSS", tiling.across);
  shader.define("SLICES", tiling.slices);
  return shader.finish("matrix " + tiling.name(), {"cooperative.glsl", "cooperative_matmul.glsl"},
                       tiling.subgroups() * shader.variant.subgroupSize,
                       tiling.groups(plan) * enabled);
}

}  // namespace vkc
