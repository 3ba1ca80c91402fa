#include <bit>
#include <cmath>

#include "compiler/codegen/integer_product.h"
#include "compiler/codegen/kernels.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

struct RegisterTiling {
  /// An invocation's sums: rows by vectors of columns.
  int64_t rows = 4;
  int64_t vectors = 1;
  /// The workgroup's invocations along the rows, the columns and the depth.
  int64_t down = 1;
  int64_t across = 1;
  int64_t slices = 1;
  double cost = 0;

  std::string name() const {
    return concat(rows, "x", vectors * 4, " by ", down, "x", across, "x", slices);
  }
  int64_t workgroupSize() const { return down * across * slices; }
  IntExpr groups(const MatmulPlan& plan) const {
    return plan.batches.count() * ceilDiv(plan.rows.count(), rows * down) *
           ceilDiv(plan.columns.count(), vectors * across);
  }
};

/// What an invocation does in one round of its loop over the depth.
struct Run {
  /// In steps of four elements.
  int64_t length = 1;
  /// Set if it is a block of bytes.
  std::optional<IntegerProduct> integers;
};

Run runOf(const ShaderBuilder& shader, const MatmulPlan& plan) {
  if (auto integers = IntegerProduct::match(shader))
    return {integers->blocks().width / 4, integers};
  // As many steps as stay within one tap of a convolution.
  IntExpr vectors = ceilDiv(plan.depth.axes.back().extent, 4);
  for (int64_t length : {4, 3, 2}) {
    if (length <= shader.target.preferences.unrolledSteps && mod(vectors, length) == 0)
      return {length};
  }
  return {};
}

/// In instructions of one invocation, times the rounds that it takes to run them all.
double estimate(const RegisterTiling& tiling, const MatmulPlan& plan, const Run& run,
                const Target& target, TypicalSize size) {
  double steps = size(ceilDiv(plan.depth.count(), run.length * tiling.slices) * run.length);
  // An instruction, and a fetch, take four times as many bytes as floats.
  if (run.integers) steps /= 4;
  auto sums = static_cast<double>(tiling.rows * tiling.vectors * 4);
  auto fetches = static_cast<double>(tiling.rows + 4 * tiling.vectors);
  // Invocations that are neighbours along the columns share their fetches of the left operand.
  double fetchCost = tiling.across >= 8 ? 8 : 12;
  double finishing = tiling.slices > 1 ? 100 + 4 * sums : 2 * sums;
  double invocations = size(tiling.groups(plan) * tiling.workgroupSize());
  double rounds = std::max(1.0, invocations / target.preferences.busyInvocations);
  return rounds * (steps * (4 * sums + fetchCost * fetches) + finishing);
}

std::vector<RegisterTiling> tilingsOf(const ShaderBuilder& shader, const MatmulPlan& plan,
                                      const Run& run) {
  const Target& target = shader.target;
  int64_t workgroup = shader.workgroupSize(128);
  int64_t runs = floorDiv(plan.depth.count(), run.length).max();
  std::vector<RegisterTiling> tilings;
  for (auto [rows, vectors] : {std::pair{8, 2}, {4, 2}, {8, 1}, {4, 1}, {2, 2}, {2, 1}, {1, 1}}) {
    if (rows * vectors * 4 > static_cast<int>(std::max(target.preferences.accumulators, 4U)) ||
        mod(plan.columns.count(), vectors) != 0) {
      continue;
    }
    // A tile of integers holds a block of each row, in about 16 registers for each unrolled step.
    const int64_t mostWords = int64_t{16} * target.preferences.unrolledSteps;
    if (run.integers && (vectors > 1 || rows * run.length > mostWords)) continue;
    auto columnTiles = static_cast<uint64_t>(plan.columns.count().max() / vectors);
    for (int64_t slices = 1; slices <= std::min<int64_t>({runs, 32, workgroup}); slices *= 2) {
      if (slices > 1 && workgroup * rows * vectors * 16 > target.limits.sharedMemoryBytes) break;
      auto across = std::min<int64_t>(
          {static_cast<int64_t>(std::bit_ceil(columnTiles)), workgroup / slices, 8});
      RegisterTiling tiling{rows, vectors, workgroup / slices / across, across, slices};
      tiling.cost = matmulCost(shader.node, plan, [&](TypicalSize size) {
        return estimate(tiling, plan, run, target, size);
      });
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

/// `loadLeft` and `loadRight`.
void defineOperands(ShaderBuilder& shader, const MatmulPlan& plan, const RegisterTiling& tiling,
                    int64_t length) {
  const Node& node = shader.node;
  auto depthOf = [&](Accessor& accessor) {
    IntExpr run = accessor.position("run", floorDiv(plan.depth.count(), length));
    return run * length + accessor.position("step", length);
  };

  Accessor left(shader, "loadLeft");
  IntExpr batch = left.position("batch", plan.batches.count());
  IntExpr row = left.position("row", plan.rows.count());
  Indices point =
      pointAt(node, {{plan.batches, batch}, {plan.rows, row}, {plan.depth, depthOf(left)}});
  left.returnVector(operandVector(node, plan.left, plan.depth, point));

  Accessor right(shader, "loadRight");
  batch = right.position("batch", plan.batches.count());
  IntExpr tile = right.position("tile", floorDiv(plan.columns.count(), tiling.vectors));
  IntExpr depth = depthOf(right);
  std::vector<Expr> block(tiling.vectors * 16, floatLiteral(0));
  for (int64_t vector = 0; vector < tiling.vectors; ++vector) {
    IntExpr column = tile * tiling.vectors + vector;
    point = pointAt(node, {{plan.batches, batch}, {plan.columns, column}, {plan.depth, depth}});
    for (const auto& lane : llvm::enumerate(plan.columns.lanes(point))) {
      std::vector<Expr> alongDepth = operandVector(node, plan.right, plan.depth, lane.value());
      for (int64_t k = 0; k < 4; ++k) block[vector * 16 + k * 4 + lane.index()] = alongDepth[k];
    }
  }
  right.returnVectors(block);
}

/// `multiplyRun`, which gives what one block adds to each row of a tile.
void defineIntegerRun(ShaderBuilder& shader, const MatmulPlan& plan, const RegisterTiling& tiling,
                      const IntegerProduct& product) {
  const Node& node = shader.node;
  Accessor accessor(shader, "multiplyRun");
  const IntExpr batch = accessor.position("batch", plan.batches.count());
  const IntExpr firstRow = accessor.position("firstRow", plan.rows.count());
  const IntExpr column = accessor.position("column", plan.columns.count());
  const IntExpr block = accessor.position("run", product.blocks().count());

  std::vector<IntegerProduct::Block> columns;
  for (const Indices& lane : plan.columns.lanes(pointAt(
           node, {{plan.batches, batch}, {plan.columns, column}, {product.blocks(), block}}))) {
    columns.push_back(product.load(accessor, plan.right, lane));
  }
  std::vector<Expr> sums;
  for (int64_t r = 0; r < tiling.rows; ++r) {
    const IntExpr row = min(firstRow + r * tiling.down, plan.rows.count() - 1);
    const IntegerProduct::Block left = product.load(
        accessor, plan.left,
        pointAt(node, {{plan.batches, batch}, {plan.rows, row}, {product.blocks(), block}}));
    for (const IntegerProduct::Block& right : columns) {
      sums.push_back(IntegerProduct::multiply(accessor, left, right));
    }
    sums.resize(4 * (r + 1), floatLiteral(0));
  }
  accessor.returnVectors(sums);
}

}  // namespace

void defineMatmulResult(ShaderBuilder& shader, const MatmulPlan& plan) {
  Accessor store(shader, "store");
  IntExpr batch = store.position("batch", plan.batches.count());
  IntExpr row = store.position("row", plan.rows.count());
  IntExpr column = store.position("column", plan.columns.count());
  storeAccumulators(
      store, shader.node,
      pointAt(shader.node, {{plan.batches, batch}, {plan.rows, row}, {plan.columns, column}}));
  shader.define("ROWS", plan.rows.count());
  shader.define("COLUMNS", plan.columns.count());
}

double matmulCost(const Node& node, const MatmulPlan& plan,
                  llvm::function_ref<double(TypicalSize)> cost) {
  return isBoundByWeights(node, plan) ? cost({1}) : costOverSizes(cost);
}

std::string describeMatmul(const Node& node, const MatmulPlan& plan) {
  std::string text = concat(plan.batches.count().max(), "x", plan.rows.count().max(), "x",
                            plan.columns.count().max() * 4, " over");
  for (const Axis& axis : plan.depth.axes) text += concat(" ", axis.extent.max());
  for (unsigned operand : {plan.left, plan.right}) {
    if (Expr load = largestLoad(node.operands[operand])) {
      text += concat(" ", nameOf(Geometry(*load->source).storedType()));
    }
  }
  return text;
}

ShaderSource generateMatmul(ShaderBuilder& shader, const MatmulPlan& plan, const IntExpr& enabled) {
  const Run run = runOf(shader, plan);
  const std::string kernel = run.integers ? "integer matmul " : "matmul ";
  RegisterTiling tiling =
      shader.choose(kernel + describeMatmul(shader.node, plan), tilingsOf(shader, plan, run));
  if (run.integers) {
    defineIntegerRun(shader, plan, tiling, *run.integers);
  } else {
    defineOperands(shader, plan, tiling, run.length);
  }
  defineMatmulResult(shader, plan);
  shader.define("RUNS", floorDiv(plan.depth.count(), run.length));
  shader.define("RUN_LENGTH", run.length);
  shader.define("INTEGER_DOTS", run.integers ? 1 : 0);
  shader.define("TILE_ROWS", tiling.rows);
  shader.define("TILE_VECTORS", tiling.vectors);
  shader.define("DOWN", tiling.down);
  shader.define("ACROSS", tiling.across);
  shader.define("SLICES", tiling.slices);
  return shader.finish(kernel + tiling.name(), {"matmul.glsl"}, tiling.workgroupSize(),
                       tiling.groups(plan) * enabled);
}

}  // namespace vkc
