// Matrix products (GEMM) and convolutions on register tiles, in floats or in halves:
// kernels/float_products.glsl.
#include "compiler/codegen/families/shared/register_tiles.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/dequantization.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// In steps. A driver fetches a run ahead, and converting or unpacking it takes registers too.
constexpr int64_t kLongestFloatRun = 4;
constexpr int64_t kLongestUnpackingRun = 2;
/// A run that most layers' depths are a multiple of, so that they can share a shader.
constexpr int64_t kGeneralRun = 4;
/// Each ends as a float, with an epilogue of its own.
constexpr int64_t kMostHalfSums = 32;
/// To make a float, and a half, of a quantised weight.
constexpr double kUnpackFloatSlots = 4;
constexpr double kUnpackHalfSlots = 2.5;
/// The steps that are staged at once are a word of 4-bit weights.
constexpr int64_t kStagedSteps = 2;
/// A fetch from shared memory, as a number of those from a buffer.
constexpr double kStagedFetches = 1.5;

/// The bits of an element of the largest tensor that an operand reads.
unsigned bitsOf(const Node& node, unsigned operand) {
  const Expr load = largestLoad(node.operands[operand]);
  return load ? bitWidth(storedTypeOf(*load->source)) : 32;
}

/// Whether the left operand is arithmetic on one tensor, which is done in floats.
bool convertsLeft(const Node& node, const MatmulPlan& plan) {
  const Expr& left = node.operands[plan.left];
  return left->kind != ExprKind::Load && left->kind != ExprKind::Select &&
         loadsOf(left).size() == 1;
}

/// As many steps as stay within one tap of a convolution.
int64_t runLengthOf(const KernelContext& context, const MatmulPlan& plan, DType arithmetic,
                    bool converts) {
  const IntExpr steps = ceilDiv(plan.depth.axes.back().extent, 4);
  int64_t halfRun = context.target.preferences.fewPipelines ? kGeneralRun : kLongestHalfSum / 4;
  if (converts) halfRun = kLongestUnpackingRun;
  int64_t length = std::min<int64_t>(context.target.preferences.unrolledSteps,
                                     arithmetic == DType::F16 ? halfRun : kLongestFloatRun);
  // An odd run cannot fetch two steps at once.
  while (mod(steps, length) != 0 || (length > 3 && length % 2 != 0 && mod(steps, 2) == 0)) --length;
  return length;
}

/// Two steps of halves in a buffer are one fetch.
int64_t spanOf(const Node& node, const MatmulPlan& plan, int64_t runLength) {
  const bool isTexture = readsTexture(node.operands[plan.left]);
  return runLength % 2 == 0 && bitsOf(node, plan.left) <= 16 && !isTexture ? 2 : 1;
}

/// The condition of `select(condition, x, 0)`, if it is the same all through a tap.
Expr paddingTest(const Expr& operand, const MatmulPlan& plan) {
  if (operand->kind != ExprKind::Select || dependsOn(operand->operands[0], plan.depth.vectorAxis()))
    return {};
  const Expr& padding = operand->operands[2];
  return padding->kind == ExprKind::Literal && padding->value == 0 ? operand->operands[0] : Expr();
}

class Matmul : public RegisterTileFamily {
 public:
  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const MatmulPlan plan = planOf(shader.node);
    const RegisterTiling tiling = RegisterTiling::of(choice);
    const DepthLoops loops = loopsOf(shader, plan, choice);
    const bool inHalves = choice.arithmetic == DType::F16;
    if (inHalves) shader.useHalves();

    Expr left = shader.node.operands[plan.left];
    if (const Expr test = paddingTest(left, plan); test && inHalves && !loops.wholeLines) {
      defineIsInside(shader, plan, tiling, loops, test);
      left = Expr(left->operands[1]);
    }
    defineLoadLeft(shader, plan, tiling, loops, left);
    (tiling.isStaged ? defineLoadToStage : defineLoadRight)(shader, plan, tiling, loops);
    shader.define("RUN_LENGTH", loops.runLength);
    shader.define("STEP_LANES", std::min<int64_t>(plan.depth.axes.back().extent.max(), 4));
    shader.defineText("SUM4", inHalves ? "f16vec4" : "vec4");
    shader.defineText("TOTAL4", "vec4");
    return finish(shader, choice, inHalves ? "half matmul " : "matmul ",
                  {"float_products.glsl", "matmul.glsl"});
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return "matmul " + describeMatmul(context.node, planOf(context.node));
  }

 private:
  bool readsWeightsAlongDepth() const override { return false; }

  std::vector<DType> arithmetics(const KernelContext& context) const override {
    if (!context.multipliesHalves() || multipliesBytes(context.node)) return {DType::F32};
    if (context.target.preferences.fewPipelines) return {DType::F16};
    return {DType::F16, DType::F32};
  }

  std::optional<TileWork> workOf(const KernelContext& context, const MatmulPlan& plan,
                                 const RegisterTiling& tiling, DType arithmetic) const override {
    const Node& node = context.node;
    const bool inHalves = arithmetic == DType::F16;
    const unsigned storedBits = bitsOf(node, plan.right);
    const unsigned rightBits = tiling.isStaged ? bitWidth(arithmetic) : storedBits;
    const int64_t length =
        runLengthOf(context, plan, arithmetic, rightBits < 16 || convertsLeft(node, plan));
    if (tiling.isStaged && (storedBits >= 16 || length % kStagedSteps != 0)) return std::nullopt;
    const int64_t span = spanOf(node, plan, length);
    const int64_t lanes = std::min<int64_t>(plan.depth.axes.back().extent.max(), 4);
    const auto sums = static_cast<double>(tiling.sums());
    const auto lefts = static_cast<double>(lanes * tiling.rows);
    const auto rights = static_cast<double>(lanes * tiling.vectors * 4);
    const double unpacking = inHalves ? kUnpackHalfSlots : kUnpackFloatSlots;
    const bool fetchesPairs = rightBits <= 16 && (tiling.vectors == 2 || tiling.isStaged);
    TileWork work{
        .arithmetic = arithmetic,
        .runLength = length,
        .slots = static_cast<double>(lanes) * sums,
        .fetches = static_cast<double>(tiling.rows) / static_cast<double>(span) +
                   rights / (fetchesPairs ? 8 : 4) * (tiling.isStaged ? kStagedFetches : 1),
        .stagingSlots = 16 * (unpacking + 2)};
    if (inHalves) work.slots *= context.target.costs.tiles.halfProductSlots;
    if (rightBits < 16) work.slots += rights * unpacking;
    if (!inHalves) {
      if (tiling.sums() > std::max(context.target.preferences.accumulators, 4U))
        return std::nullopt;
      if (bitsOf(node, plan.left) < 32) work.slots += lefts;
      if (rightBits == 16) work.slots += rights;
      // A staged chunk of floats takes the memory that one of halves does.
      if (tiling.isStaged) work.chunkSteps = kLongestHalfSum / 8;
      work.registers = tiling.sums() + 4 * tiling.rows + 8 * tiling.vectors;
      return work;
    }
    if (tiling.sums() > kMostHalfSums) return std::nullopt;
    work.chunkSlots = 1.5 * sums;
    work.chunkSteps = kLongestHalfSum / lanes;
    const bool isOneChunk = !context.target.preferences.fewPipelines &&
                            plan.depth.axes.size() == 1 &&
                            plan.depth.count().max() <= work.chunkSteps;
    // A concatenation fetches from two of its parts at a time. Only weights of halves are fetched
    // just as they are multiplied; others are unpacked or transposed first.
    const int64_t parts = loadsOf(node.operands[plan.left]).size() > 1 ? 2 : 1;
    const bool isReady =
        tiling.isStaged || (rightBits >= 16 && readsOnlyConstants(node.operands[plan.right]));
    work.registers = tiling.sums() / 2 + (isOneChunk ? 0 : tiling.sums()) +
                     2 * span * tiling.rows * parts + (isReady ? 4 : 16 * tiling.vectors) +
                     (convertsLeft(node, plan) ? 2 * tiling.rows : 0);
    return work;
  }

  static void defineIsInside(ShaderBuilder& shader, const MatmulPlan& plan,
                             const RegisterTiling& tiling, const DepthLoops& loops,
                             const Expr& test) {
    Accessor accessor(shader, "isInside");
    const IntExpr batch = accessor.position("batch", plan.batches.count());
    const IntExpr tile = accessor.position("tile", rowTiles(plan, tiling));
    const IntExpr row = accessor.position("row", tiling.rows);
    const Indices start = loops.tapOf(accessor, shader.node, plan, batch);
    accessor.returnScalar(reindex(test, rowOfTile(start, plan, tiling, tile, row)));
    shader.define("GUARDS_CHUNKS", 1);
  }

  static void defineLoadLeft(ShaderBuilder& shader, const MatmulPlan& plan,
                             const RegisterTiling& tiling, const DepthLoops& loops,
                             const Expr& operand) {
    const int64_t span = spanOf(shader.node, plan, loops.runLength);
    Accessor accessor(shader, "loadLeft");
    const IntExpr batch = accessor.position("batch", plan.batches.count());
    const IntExpr tile = accessor.position("tile", rowTiles(plan, tiling));
    Indices start = loops.tapOf(accessor, shader.node, plan, batch);
    const IntExpr run = accessor.position("run", loops.runs());
    loops.steps.advance(
        start, run * loops.runLength + accessor.position("part", loops.runLength / span) * span);
    std::vector<Expr> lanes;
    for (int64_t i = 0; i < tiling.rows * span; ++i) {
      Indices point = rowOfTile(start, plan, tiling, tile, i / span);
      loops.steps.advance(point, i % span);
      llvm::append_range(lanes, operandVector(shader.node, plan.left, loops.steps, point, operand));
    }
    accessor.returnFactors(lanes);
    shader.define("SPAN", span);
  }

  static void defineLoadRight(ShaderBuilder& shader, const MatmulPlan& plan,
                              const RegisterTiling& tiling, const DepthLoops& loops) {
    Accessor accessor(shader, "loadRight");
    const IntExpr batch = accessor.position("batch", plan.batches.count());
    const IntExpr tile = accessor.position("tile", columnTiles(plan, tiling));
    Indices start = loops.tapOf(accessor, shader.node, plan, batch);
    const IntExpr run = accessor.position("run", loops.runs());
    loops.steps.advance(start, run * loops.runLength + accessor.position("step", loops.runLength));
    std::vector<Expr> block;
    for (int64_t vector = 0; vector < tiling.vectors; ++vector)
      appendStep(block, shader.node, plan, loops, columnOfTile(start, plan, tiling, tile, vector));
    accessor.returnFactors(block);
  }

  static void defineLoadToStage(ShaderBuilder& shader, const MatmulPlan& plan,
                                const RegisterTiling& /*tiling*/, const DepthLoops& loops) {
    Accessor accessor(shader, "loadToStage");
    const IntExpr batch = accessor.position("batch", plan.batches.count());
    const IntExpr vector = accessor.position("vector", plan.columns.count());
    Indices point = loops.tapOf(accessor, shader.node, plan, batch);
    plan.columns.advance(point, vector);
    const IntExpr piece = accessor.position("piece", floorDiv(loops.steps.count(), kStagedSteps));
    std::vector<Expr> block;
    for (int64_t step = 0; step < kStagedSteps; ++step) {
      Indices start = point;
      loops.steps.advance(start, piece * kStagedSteps + step);
      appendStep(block, shader.node, plan, loops, start);
    }
    accessor.returnFactors(block);
    shader.define("COLUMN_VECTORS", plan.columns.count());
    shader.define("PIECE_STEPS", kStagedSteps);
  }

  /// One step of the right operand, as a vector of columns for each of its four elements.
  static void appendStep(std::vector<Expr>& block, const Node& node, const MatmulPlan& plan,
                         const DepthLoops& loops, const Indices& point) {
    const size_t first = block.size();
    block.resize(first + 16, floatLiteral(0));
    for (const auto& lane : llvm::enumerate(plan.columns.lanes(point))) {
      const std::vector<Expr> alongDepth =
          operandVector(node, plan.right, loops.steps, lane.value());
      for (size_t k = 0; k < 4; ++k) block[first + k * 4 + lane.index()] = alongDepth[k];
    }
  }
};

}  // namespace

const KernelFamily& matmulFamily() {
  static const Matmul kFamily;
  return kFamily;
}

}  // namespace vkc
