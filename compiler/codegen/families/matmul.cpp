// Matrix products (GEMM) and convolutions on register tiles: kernels/matmul.glsl.
#include "compiler/codegen/families/shared/matmul.h"
#include <bit>
#include <cmath>
#include "compiler/codegen/glsl/integer_product.h"
#include "compiler/codegen/glsl/operands.h"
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

Run runOf(const KernelContext& context, const MatmulPlan& plan) {
  if (auto integers = IntegerProduct::match(context))
    return {integers->blocks().width / 4, integers};
  // As many steps as stay within one tap of a convolution.
  IntExpr vectors = ceilDiv(plan.depth.axes.back().extent, 4);
  for (int64_t length : {4, 3, 2}) {
    if (length <= context.target.preferences.unrolledSteps && mod(vectors, length) == 0)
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

std::vector<Candidate> tilingsOf(const KernelContext& context, const MatmulPlan& plan,
                                 const Run& run) {
  const Target& target = context.target;
  int64_t workgroup = context.workgroupSize(128);
  int64_t runs = floorDiv(plan.depth.count(), run.length).max();
  std::vector<Candidate> tilings;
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
      const double cost = matmulCost(context, plan, [&](TypicalSize size) {
        return estimate(tiling, plan, run, target, size);
      });
      tilings.push_back({tiling.name(), cost, run.integers ? DType::I8 : DType::F32});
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

const char* kernelName(const Run& run) { return run.integers ? "integer matmul " : "matmul "; }

class Matmul : public MatmulFamily {
 public:
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    if (context.runs == KernelContext::FewRows) return {};
    const MatmulPlan plan = planOf(context.node);
    return tilingsOf(context, plan, runOf(context, plan));
  }

  std::vector<LayoutWish> wishes(const KernelContext& context,
                                 const KernelChoice& choice) const override {
    std::vector<LayoutWish> wishes = KernelFamily::wishes(context, choice);
    wishForWeights(wishes, context.node, planOf(context.node), /*alongDepth=*/false);
    return wishes;
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const MatmulPlan plan = planOf(shader.node);
    const Run run = runOf(shader, plan);
    const auto [rows, columns, down, across, slices] = numbersIn<5>(choice.configuration);
    const RegisterTiling tiling{rows, columns / 4, down, across, slices};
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
    return shader.finish(kernelName(run) + choice.configuration, {"matmul.glsl"},
                         tiling.workgroupSize(), tiling.groups(plan) * choice.enabled);
  }

  std::string versionOneKey(const KernelContext& context) const override {
    const MatmulPlan plan = planOf(context.node);
    return kernelName(runOf(context, plan)) + describeMatmul(context.node, plan);
  }
};

}  // namespace

const KernelFamily& matmulFamily() {
  static const Matmul kFamily;
  return kFamily;
}

}  // namespace vkc
