#include <bit>
#include <cmath>

#include "compiler/codegen/kernels.h"
#include "compiler/ir/core/rewrite.h"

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
  double cost = 0;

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
  double blocks = size(ceilDiv(plan.keys.count(), tiling.team * tiling.keys));
  auto queries = static_cast<double>(tiling.queries);
  auto keys = static_cast<double>(tiling.keys);
  double scoring = size(plan.keyWidth.count()) * (4 * queries * keys + 12 * keys + 4 * queries);
  double weighing = size(plan.valueWidth.count()) * keys * (4 * queries + 12);
  double combining = 60 + 10 * std::log2(tiling.team);
  double invocations = size(tiling.groups(plan) * tiling.workgroupSize);
  double rounds = std::max(1.0, invocations / target.preferences.busyInvocations);
  return rounds * (blocks * (scoring + weighing + combining) + queries * combining);
}

std::vector<AttentionTiling> tilingsOf(const ShaderBuilder& shader, const AttentionPlan& plan) {
  std::vector<AttentionTiling> tilings;
  int64_t largest = shader.workgroupSize(256);
  int64_t columns = plan.valueWidth.count().max();
  for (int64_t team = std::min<int64_t>(8, largest); team <= largest; team *= 2) {
    // A member keeps the sums of its columns in registers.
    if (team < largest && columns > 2 * team) continue;
    for (int64_t queries : {4, 2, 1}) {
      if (queries >= 2 * plan.rows.count().max()) continue;
      for (int64_t keys : {4, 2, 1}) {
        // With few queries the loop over the width is short, so a driver unrolls it for each key.
        if (keys > std::max<int64_t>(queries, shader.target.preferences.unrolledSteps)) continue;
        AttentionTiling tiling{queries, team, keys,
                               shader.workgroupSize(std::max<int64_t>(team, 64))};
        if (tiling.sharedBytes() > shader.target.limits.sharedMemoryBytes) continue;
        tiling.cost = costOverSizes(
            [&](TypicalSize size) { return estimate(tiling, plan, shader.target, size); });
        tilings.push_back(tiling);
      }
    }
  }
  return tilings;
}

}  // namespace

void defineAttentionCommon(ShaderBuilder& shader, const AttentionPlan& plan) {
  const Node& node = shader.node;
  auto rowOf = [&](Accessor& accessor) {
    IntExpr batch = accessor.position("batch", plan.batches.count());
    return pointAt(
        node, {{plan.batches, batch}, {plan.rows, accessor.position("row", plan.rows.count())}});
  };

  Accessor visible(shader, "visibleKeys");
  Indices point = rowOf(visible);
  IntExpr keys = plan.keys.count();
  visible.returnScalar(
      indexValue(node.visibleKeys ? min(node.visibleKeys->at(point), keys) : keys));

  Accessor mask(shader, "loadMask");
  point = rowOf(mask);
  plan.keys.advance(point, mask.position("key", keys));
  mask.returnScalar(reindex(node.operands[3], point));

  Accessor store(shader, "store");
  point = rowOf(store);
  plan.valueWidth.advance(point, store.position("column", plan.valueWidth.count()));
  storeAccumulators(store, node, point);

  shader.define("ROWS", plan.rows.count());
  shader.define("COLUMNS", plan.valueWidth.count());
  shader.defineText("SCALE", glslLiteral(ScalarType::Float, node.scale));
}

ShaderSource generateAttention(ShaderBuilder& shader) {
  const Node& node = shader.node;
  AttentionPlan plan = planAttention(node);
  shader.useSubgroups();
  AttentionTiling tiling =
      shader.choose(concat("attention ", node.iterationSpace(), " ", nameOf(node.dtype)),
                    tilingsOf(shader, plan));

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
  defineAttentionCommon(shader, plan);

  int64_t columns = plan.valueWidth.count().max();
  int64_t across = std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(columns)), tiling.team);
  int64_t steps = floorDiv(plan.keyWidth.count(), span).max();
  bool stagesQueries = tiling.sharedBytes() + tiling.rowsPerGroup() * steps * span * kVectorBytes <=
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
  return shader.finish("attention " + tiling.name(), {"team.glsl", "attention.glsl"},
                       tiling.workgroupSize, tiling.groups(plan));
}

}  // namespace vkc
