// Matrix products and convolutions of quantised tensors on register tiles, by dot products of
// bytes. A run of kernels/matmul.glsl is whole blocks of IntegerProduct.
#include "compiler/codegen/families/shared/register_tiles.h"
#include "compiler/codegen/glsl/integer_product.h"

namespace vkc {
namespace {

/// To convert a block's sum, scale it and add it up.
constexpr double kScalingSlots = 3;

class IntegerMatmul : public RegisterTileFamily {
 public:
  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const MatmulPlan plan = planOf(shader.node);
    const RegisterTiling tiling = RegisterTiling::of(choice);
    const DepthLoops loops = loopsOf(shader, plan, choice);
    const IntegerProduct product = *IntegerProduct::match(shader);
    const ScalarType type = product.isUnscaled() ? ScalarType::Int : ScalarType::Float;

    Accessor accessor(shader, "addRun");
    const IntExpr batch = accessor.position("batch", plan.batches.count());
    const IntExpr rowTile = accessor.position("rowTile", rowTiles(plan, tiling));
    const IntExpr columnTile = accessor.position("columnTile", columnTiles(plan, tiling));
    const Indices tap = loops.tapOf(accessor, shader.node, plan, batch);
    const IntExpr run = accessor.position("run", loops.runs());
    std::vector<Expr> sums = accessor.vectors("sums", type, tiling.rows * tiling.vectors);
    for (int64_t step = 0; step < loops.runLength; step += product.blocks().width / 4) {
      Indices start = tap;
      loops.steps.advance(start, run * loops.runLength + step);
      std::vector<IntegerProduct::Block> rows;
      for (int64_t row = 0; row < tiling.rows; ++row) {
        rows.push_back(
            product.load(accessor, plan.left, rowOfTile(start, plan, tiling, rowTile, row)));
      }
      for (int64_t vector = 0; vector < tiling.vectors; ++vector) {
        const Indices first = columnOfTile(start, plan, tiling, columnTile, vector);
        for (const auto& lane : llvm::enumerate(plan.columns.lanes(first))) {
          const IntegerProduct::Block column = product.load(accessor, plan.right, lane.value());
          for (int64_t row = 0; row < tiling.rows; ++row) {
            Expr& sum = sums[(row * tiling.vectors + vector) * 4 + lane.index()];
            sum = accessor.computed(
                plan.left == 0 ? IntegerProduct::addProducts(accessor, sum, rows[row], column)
                               : IntegerProduct::addProducts(accessor, sum, column, rows[row]));
          }
        }
      }
    }
    accessor.returnVectors(sums);

    shader.defineText("SUM4", glslVectorType(type));
    shader.defineText("TOTAL4", glslVectorType(type));
    return finish(shader, choice, "integer matmul ", {"matmul.glsl"});
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return "integer matmul " + describeMatmul(context.node, planOf(context.node));
  }

 private:
  std::vector<DType> arithmetics(const KernelContext& context) const override {
    if (IntegerProduct::match(context)) return {DType::I8};
    return {};
  }

  std::optional<TileWork> workOf(const KernelContext& context, const MatmulPlan& plan,
                                 const RegisterTiling& tiling, DType arithmetic) const override {
    if (tiling.isStaged) return std::nullopt;
    const IntegerProduct product = *IntegerProduct::match(context);
    const int64_t words = product.blocks().width / 4;
    const auto sums = static_cast<double>(tiling.sums());
    const auto lines = static_cast<double>(tiling.rows + 4 * tiling.vectors);
    // Blocks that are written out together have literal offsets.
    const IntExpr steps = ceilDiv(plan.depth.axes.back().extent, 4);
    int64_t blocks = product.isUnscaled() ? context.target.preferences.unrolledSteps / words : 1;
    while (blocks > 1 && mod(steps, blocks * words) != 0) --blocks;
    // With one word to a tap, a line of the window is written out, and its words are fetched ahead.
    const bool isShortTap = plan.depth.axes.size() > 1 && steps == 1;
    const int64_t fetchedAhead = isShortTap ? tiling.rows + 8 * tiling.vectors : 2 * words;
    return TileWork{
        .arithmetic = arithmetic,
        .runLength = std::max<int64_t>(blocks, 1) * words,
        .slots = sums * (4 * context.target.costs.tiles.byteProductSlots +
                         (product.isUnscaled() ? 0 : kScalingSlots / static_cast<double>(words))),
        .fetches = lines / static_cast<double>(std::min<int64_t>(words, 4)),
        .registers = tiling.sums() + words * tiling.rows +
                     (product.isUnscaled() ? fetchedAhead : 16 * tiling.vectors)};
  }
};

}  // namespace

const KernelFamily& integerMatmulFamily() {
  static const IntegerMatmul kFamily;
  return kFamily;
}

}  // namespace vkc
