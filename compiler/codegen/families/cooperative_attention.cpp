// Flash attention on matrix units, or tensor cores: kernels/cooperative_attention.glsl.
#include <cmath>
#include "compiler/codegen/families/shared/attention.h"
#include "compiler/codegen/families/shared/cooperative.h"
#include "compiler/ir/integers/typical_size.h"

namespace vkc {
namespace {

/// With fewer queries than this for each set of keys, most of a fragment would be padding.
constexpr int64_t kFewestRows = 8;

struct Tiling {
  int64_t rows = 0;
  int64_t subgroups = 0;

  std::string name() const { return concat(rows, " by ", subgroups); }
};

struct Fragments {
  int64_t key = 0;
  int64_t value = 0;

  Fragments(const AttentionPlan& plan, const MatrixShape& shape)
      : key(ceilDiv(plan.keyWidth.count(), shape.k / 4).max()),
        value(ceilDiv(plan.valueWidth.count(), shape.n / 4).max()) {}
};

/// The sum of the arrays in cooperative_attention.glsl.
int64_t sharedBytes(const Tiling& tiling, const Fragments& fragments, const MatrixShape& shape) {
  int64_t block = tiling.subgroups * shape.n;
  int64_t keyPitch = fragments.key * shape.k / 8 + 1;
  int64_t valuePairs = fragments.value * shape.n / 8;
  int64_t tiles = std::max(block * (keyPitch + valuePairs + 1),
                           tiling.rows * std::max(keyPitch, 2 * valuePairs + 1));
  return 16 * (tiles + tiling.rows * (block / 4 + block / 8 + 2 + shape.n / 4) + 2);
}

std::vector<Candidate> tilingsOf(const KernelContext& context, const AttentionPlan& plan,
                                 const Fragments& fragments, const MatrixShape& shape) {
  const Limits& limits = context.target.limits;
  const Costs::Matrix& costs = context.target.costs.matrix;
  int64_t width = context.variant.subgroupSize;
  std::vector<Candidate> tilings;
  for (int64_t subgroups : {2, 4, 8}) {
    for (int64_t down : {1, 2, 4}) {
      Tiling tiling{down * shape.m, subgroups};
      int64_t block = subgroups * shape.n;
      if (subgroups * width > limits.workgroupInvocations ||
          subgroups > limits.workgroupSubgroups || block / 8 > width || block % shape.k != 0 ||
          tiling.rows * shape.n % (8 * width) != 0 ||
          sharedBytes(tiling, fragments, shape) > limits.sharedMemoryBytes) {
        continue;
      }
      // The blocks of one workgroup, times the rounds that it takes to run them all.
      IntExpr groups = plan.batches.count() * ceilDiv(plan.rows.count(), tiling.rows);
      const double cost = costOverSizes([&](TypicalSize size) {
        double rounds = std::max(1.0, size(groups * subgroups * width) * costs.attentionLoad /
                                          context.target.preferences.busyInvocations);
        // Starting and finishing cost most of a block. More subgroups wait longer for each other
        // at every barrier.
        double blocks = size(ceilDiv(plan.keys.count(), block)) + costs.attentionStartBlocks;
        return rounds * blocks * size((2 + down) * (subgroups + 1));
      });
      tilings.push_back({tiling.name(), cost, DType::F16});
    }
  }
  return tilings;
}

class CooperativeAttention : public AttentionFamily {
 public:
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    const MatrixShape* shape = matrixShapeFor(context);
    const AttentionPlan plan = planAttention(context.node);
    if (!shape || context.node.withTotals || plan.rows.count().max() < kFewestRows ||
        plan.keyWidth.count().range().min == 0)
      return {};
    return tilingsOf(context, plan, {plan, *shape}, *shape);
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const MatrixShape* shape = matrixShapeFor(shader);
    const AttentionPlan plan = planAttention(node);
    const Fragments fragments(plan, *shape);
    const auto [rows, subgroups] = numbersIn<2>(choice.configuration);
    const Tiling tiling{rows, subgroups};
    useCooperativeMatrices(shader, *shape);

    auto defineLoad = [&](const char* name, unsigned operand, const AxisGroup& lines,
                          const AxisGroup& width) {
      Accessor accessor(shader, name);
      IntExpr batch = accessor.position("batch", plan.batches.count());
      Indices point =
          pointAt(node, {{plan.batches, batch}, {lines, accessor.position("line", lines.count())}});
      returnOperandHalves(accessor, node, operand, width, point,
                          accessor.position("pair", ceilDiv(width.count(), 2)));
    };
    defineLoad("loadQuery", 0, plan.rows, plan.keyWidth);
    defineLoad("loadKey", 1, plan.keys, plan.keyWidth);
    defineLoad("loadValue", 2, plan.keys, plan.valueWidth);
    defineAttention(shader, plan);

    shader.define("BATCHES", plan.batches.count());
    shader.define("TILE_ROWS", tiling.rows);
    shader.define("KEY_FRAGMENTS", fragments.key);
    shader.define("VALUE_FRAGMENTS", fragments.value);
    shader.define("LIVE_KEY_PAIRS", ceilDiv(plan.keyWidth.count(), 2));
    shader.define("LIVE_VALUE_PAIRS", ceilDiv(plan.valueWidth.count(), 2));
    shader.define("TEAM_SIZE", tiling.subgroups * shape->n / 8);
    shader.define("TEAM_STRIDE", 1);
    return shader.finish("matrix attention " + choice.configuration,
                         {"team.glsl", "cooperative.glsl", "cooperative_attention.glsl"},
                         subgroups * shader.variant.subgroupSize,
                         plan.batches.count() * ceilDiv(plan.rows.count(), rows));
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return concat("matrix attention ", context.node.iterationSpace());
  }
};

}  // namespace

const KernelFamily& cooperativeAttentionFamily() {
  static const CooperativeAttention kFamily;
  return kFamily;
}

}  // namespace vkc
