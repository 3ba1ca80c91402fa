// Flash attention without matrix units: kernels/attention.glsl, with products in floats or in
// halves.
#include "compiler/codegen/families/shared/attention.h"
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/codegen/families/shared/teams.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/integers/typical_size.h"

namespace vkc {
namespace {

constexpr int64_t kVectorBytes = 16;
/// For addresses, counters and the operands on their way from memory.
constexpr int64_t kOtherRegisters = 30;
/// The vectors of a score that are summed in halves, and the most for which its loop is unrolled.
constexpr int64_t kHalfScoreVectors = 4;
constexpr int64_t kUnrolledScoreVectors = 16;

/// Whether there are registers for more than one key at a time, and so for unrolled loops.
bool isRoomy(const Target& target) { return target.preferences.registers > 64; }

struct AttentionTiling {
  /// The queries of a team, at most four, and its members.
  int64_t queries = 4;
  int64_t team = 16;
  /// The keys that a member scores in each block.
  int64_t keys = 1;
  int64_t workgroupSize = 64;
  bool inHalves = false;

  std::string name() const {
    return concat(queries, "x", keys, " by ", team, " of ", workgroupSize);
  }
  int64_t rowsPerGroup() const { return queries * workgroupSize / team; }
  IntExpr groups(const AttentionPlan& plan) const {
    return plan.batches.count() * ceilDiv(plan.rows.count(), rowsPerGroup());
  }
  /// The members that take different columns of the values, and the columns of each.
  int64_t across(const AttentionPlan& plan) const {
    return std::min<int64_t>(std::bit_ceil<uint64_t>(plan.valueWidth.count().max()), team);
  }
  int64_t columns(const AttentionPlan& plan) const {
    return ceilDiv(plan.valueWidth.count().max(), across(plan)).offset();
  }

  int64_t factorBytes() const { return inHalves ? kVectorBytes / 2 : kVectorBytes; }
  /// For the weights of one block of keys, and for the three reductions and what may be parked.
  int64_t sharedBytes() const {
    return workgroupSize * (keys * factorBytes() + (inHalves ? 5 : 3) * kVectorBytes);
  }
  bool stagesQueries(const AttentionPlan& plan, const Target& target) const {
    return sharedBytes() + rowsPerGroup() * plan.keyWidth.count().max() * factorBytes() <=
           target.limits.sharedMemoryBytes;
  }
  /// The running sums, and what scoring the keys needs beside them.
  int64_t registers(const AttentionPlan& plan) const {
    return queries * (4 * columns(plan) + 2) + keys * (queries + (inHalves ? 2 : 4)) +
           kOtherRegisters;
  }
};

/// In instructions of one invocation, times the rounds that it takes to run them all.
double estimate(const AttentionTiling& tiling, const AttentionPlan& plan, const Target& target,
                TypicalSize size) {
  const Costs::Attention& costs = target.costs.attention;
  double blocks = size(ceilDiv(plan.keys.count(), tiling.team * tiling.keys));
  auto queries = static_cast<double>(tiling.queries);
  auto keys = static_cast<double>(tiling.keys);
  // Halves are unpacked neither from memory nor from shared memory.
  double products = 4 * queries * (tiling.inHalves ? target.costs.tiles.halfProductSlots : 1);
  double fetch = tiling.inHalves ? target.costs.tiles.fetchSlots : costs.fetchSlots;
  double staged = tiling.inHalves ? 2 * target.costs.tiles.sharedFetchSlots : 4 * queries;
  double scoring = size(plan.keyWidth.count()) * ((products + fetch) * keys + staged);
  double weighing = size(plan.valueWidth.count()) * keys * (products + fetch);
  double combining = costs.blockSlots + costs.shuffleSlots * std::log2(tiling.team);
  double invocations = size(tiling.groups(plan) * tiling.workgroupSize);
  double rounds = std::max(1.0, invocations / target.preferences.busyInvocations);
  return rounds * (blocks * (scoring + weighing + combining) + queries * combining);
}

bool isPossible(const AttentionTiling& tiling, const AttentionPlan& plan,
                const KernelContext& context) {
  const Target& target = context.target;
  if (tiling.sharedBytes() > target.limits.sharedMemoryBytes) return false;
  if (tiling.queries * tiling.keys > 1 && tiling.registers(plan) > target.preferences.registers)
    return false;
  if (tiling.inHalves) {
    // Adding up slices of a block takes more registers than are left.
    if (tiling.team > std::max<int64_t>(tiling.across(plan), 16)) return false;
    return context.multipliesHalves() && tiling.queries == 4 &&
           plan.keyWidth.count().isConstant() && tiling.stagesQueries(plan, target) &&
           tiling.keys * tiling.across(plan) <= kLongestHalfSum;
  }
  // With few queries the loop over the width is short, so a driver unrolls it for each key.
  return tiling.keys <= std::max<int64_t>(tiling.queries, target.preferences.unrolledSteps);
}

std::vector<Candidate> tilingsOf(const KernelContext& context, const AttentionPlan& plan) {
  std::vector<Candidate> tilings;
  int64_t largest = context.workgroupSize(256, /*pinned=*/true);
  int64_t columns = plan.valueWidth.count().max();
  for (int64_t team = std::min<int64_t>(8, largest); team <= largest; team *= 2) {
    // A member keeps the sums of its columns in registers.
    if (team < largest && columns > 2 * team) continue;
    const int64_t workgroup = context.workgroupSize(std::max<int64_t>(team, 64), /*pinned=*/true);
    for (int64_t queries : {4, 2, 1}) {
      if (queries >= 2 * plan.rows.count().max()) continue;
      for (int64_t keys : {4, 2, 1}) {
        for (const DType arithmetic : {DType::F16, DType::F32}) {
          const AttentionTiling tiling{queries, team, keys, workgroup, arithmetic == DType::F16};
          if (!isPossible(tiling, plan, context)) continue;
          const auto costAt = [&](TypicalSize size) {
            return estimate(tiling, plan, context.target, size);
          };
          // Keys are split for the sake of long contexts, where grouped heads must share their
          // reads.
          const double cost = context.node.withTotals ? costAt({1}) : costOverSizes(costAt);
          tilings.push_back({tiling.name(), cost, arithmetic});
        }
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
    const AttentionTiling tiling{queries, team, keys, workgroup, choice.arithmetic == DType::F16};
    if (tiling.inHalves) shader.useHalves();
    const bool roomy = isRoomy(shader.target);
    // Halves in so few registers are for a Mali, or a bundle that one may run. Shuffles in each
    // block would be most of its work there.
    if (shufflesPay(shader.target) && (roomy || !tiling.inHalves)) shader.useSubgroups();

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
      accessor.returnFactors(lanes);
    };
    defineLoad("loadQuery", 0, plan.rows, plan.keyWidth, span);
    defineLoad("loadKey", 1, plan.keys, plan.keyWidth, span);
    defineLoad("loadValue", 2, plan.keys, plan.valueWidth, 1);
    defineAttention(shader, plan);

    const int64_t steps = floorDiv(plan.keyWidth.count(), span).max();
    shader.define("SUM_STEPS", std::gcd(steps, kHalfScoreVectors / span));
    const auto loop = [](bool unrolls) { return unrolls ? "[[unroll]]" : "[[dont_unroll]]"; };
    shader.defineText("STEP_LOOP", loop(roomy));
    shader.defineText("SUM_LOOP", loop(roomy && steps * span <= kUnrolledScoreVectors));
    shader.define("VALUE_RUN",
                  std::min<int64_t>(tiling.keys * tiling.across(plan), roomy ? 16 : 8));
    shader.define("PARKS_SOFTMAX", tiling.inHalves && !roomy ? 1 : 0);
    shader.define("SPAN", span);
    shader.define("WIDTH_STEPS", floorDiv(plan.keyWidth.count(), span));
    shader.define("STAGED_STEPS", tiling.stagesQueries(plan, shader.target) ? steps : 0);
    shader.define("QUERIES", tiling.queries);
    shader.define("KEYS_PER_MEMBER", tiling.keys);
    shader.define("ACROSS", tiling.across(plan));
    shader.define("COLUMNS_PER_MEMBER", tiling.columns(plan));
    shader.define("TEAM_SIZE", tiling.team);
    shader.define("TEAM_STRIDE", 1);
    return shader.finish(
        (tiling.inHalves ? "half attention " : "attention ") + choice.configuration,
        {"team.glsl", "attention.glsl",
         tiling.inHalves ? "half_attention.glsl" : "float_attention.glsl"},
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
