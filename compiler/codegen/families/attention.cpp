// Flash attention without matrix units: kernels/attention.glsl.
#include "compiler/codegen/families/shared/attention.h"
#include <bit>
#include <cmath>
#include "compiler/codegen/families/shared/teams.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/codegen/plans/typical_size.h"

namespace vkc {
namespace {

constexpr int64_t kVectorBytes = 16;

struct AttentionTiling {
  /// The queries of a team, at most four, and its members.
  int64_t queries = 4;
  int64_t team = 16;
  /// The keys that a member scores in each block.
  int64_t keys = 1;
  int64_t workgroupSize = 64;

  std::string name() const {
    return concat(queries, "x", keys, " by ", team, " of ", workgroupSize);
  }
  int64_t rowsPerGroup() const { return queries * workgroupSize / team; }
  IntExpr groups(const AttentionPlan& plan) const {
    return plan.batches.count() * ceilDiv(plan.rows.count(), rowsPerGroup());
  }
  /// For the weights of one block of keys, and for the two reductions.
  int64_t sharedBytes() const { return workgroupSize * (keys + 2) * kVectorBytes; }
};

/// In instructions of one invocation, times the rounds that it takes to run them all.
double estimate(const AttentionTiling& tiling, const AttentionPlan& plan, const Target& target,
                TypicalSize size) {
  const Costs::Attention& costs = target.costs.attention;
  double blocks = size(ceilDiv(plan.keys.count(), tiling.team * tiling.keys));
  auto queries = static_cast<double>(tiling.queries);
  auto keys = static_cast<double>(tiling.keys);
  double scoring =
      size(plan.keyWidth.count()) * (4 * queries * keys + costs.fetchSlots * keys + 4 * queries);
  double weighing = size(plan.valueWidth.count()) * keys * (4 * queries + costs.fetchSlots);
  double combining = costs.blockSlots + costs.shuffleSlots * std::log2(tiling.team);
  double invocations = size(tiling.groups(plan) * tiling.workgroupSize);
  double rounds = std::max(1.0, invocations / target.preferences.busyInvocations);
  return rounds * (blocks * (scoring + weighing + combining) + queries * combining);
}

std::vector<Candidate> tilingsOf(const KernelContext& context, const AttentionPlan& plan) {
  std::vector<Candidate> tilings;
  int64_t largest = context.workgroupSize(256, /*pinned=*/true);
  int64_t columns = plan.valueWidth.count().max();
  for (int64_t team = std::min<int64_t>(8, largest); team <= largest; team *= 2) {
    // A member keeps the sums of its columns in registers.
    if (team < largest && columns > 2 * team) continue;
    for (int64_t queries : {4, 2, 1}) {
      if (queries >= 2 * plan.rows.count().max()) continue;
      for (int64_t keys : {4, 2, 1}) {
        // With few queries the loop over the width is short, so a driver unrolls it for each key.
        if (keys > std::max<int64_t>(queries, context.target.preferences.unrolledSteps)) continue;
        AttentionTiling tiling{queries, team, keys,
                               context.workgroupSize(std::max<int64_t>(team, 64), /*pinned=*/true)};
        if (tiling.sharedBytes() > context.target.limits.sharedMemoryBytes) continue;
        const double cost = costOverSizes(
            [&](TypicalSize size) { return estimate(tiling, plan, context.target, size); });
        tilings.push_back({tiling.name(), cost});
      }
    }
  }
  return tilings;
}

class Attention : public AttentionFamily {
 public:
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    return tilingsOf(context, planAttention(context.node));
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const AttentionPlan plan = planAttention(node);
    const auto [queries, keys, team, workgroup] = numbersIn<4>(choice.configuration);
    const AttentionTiling tiling{queries, team, keys, workgroup};
    if (shufflesPay(shader.target)) shader.useSubgroups();

    // Keys are read two vectors at a time where that comes out even, which is 16 bytes of halves.
    int64_t span = mod(plan.keyWidth.count(), 2) == 0 ? 2 : 1;
    auto defineLoad = [&](const char* name, unsigned operand, const AxisGroup& line,
                          const AxisGroup& width, int64_t vectors) {
      Accessor accessor(shader, name);
      IntExpr batch = accessor.position("batch", plan.batches.count());
      IntExpr position = accessor.position("line", line.count());
      IntExpr step = accessor.position("step", floorDiv(width.count(), vectors));
      std::vector<Expr> lanes;
      for (int64_t i = 0; i < vectors; ++i) {
        Indices point =
            pointAt(node, {{plan.batches, batch}, {line, position}, {width, step * vectors + i}});
        llvm::append_range(lanes, operandVector(node, operand, width, point));
      }
      accessor.returnVectors(lanes);
    };
    defineLoad("loadQuery", 0, plan.rows, plan.keyWidth, span);
    defineLoad("loadKey", 1, plan.keys, plan.keyWidth, span);
    defineLoad("loadValue", 2, plan.keys, plan.valueWidth, 1);
    defineAttention(shader, plan);

    int64_t columns = plan.valueWidth.count().max();
    int64_t across = std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(columns)), tiling.team);
    int64_t steps = floorDiv(plan.keyWidth.count(), span).max();
    bool stagesQueries =
        tiling.sharedBytes() + tiling.rowsPerGroup() * steps * span * kVectorBytes <=
        shader.target.limits.sharedMemoryBytes;
    shader.define("SPAN", span);
    shader.define("WIDTH_STEPS", floorDiv(plan.keyWidth.count(), span));
    shader.define("STAGED_STEPS", stagesQueries ? steps : 0);
    shader.define("QUERIES", tiling.queries);
    shader.define("KEYS_PER_MEMBER", tiling.keys);
    shader.define("ACROSS", across);
    shader.define("COLUMNS_PER_MEMBER", ceilDiv(columns, across));
    shader.define("TEAM_SIZE", tiling.team);
    shader.define("TEAM_STRIDE", 1);
    return shader.finish("attention " + choice.configuration, {"team.glsl", "attention.glsl"},
                         workgroup, tiling.groups(plan));
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return concat("attention ", context.node.iterationSpace(), " ", nameOf(context.node.dtype));
  }
};

}  // namespace

const KernelFamily& attentionFamily() {
  static const Attention kFamily;
  return kFamily;
}

}  // namespace vkc
