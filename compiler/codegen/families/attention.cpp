// Flash attention without matrix units: kernels/attention.glsl, with products in floats or in
// halves.
#include "compiler/codegen/families/shared/attention.h"
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/codegen/families/shared/teams.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/attention_mask.h"
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/integers/typical_size.h"

namespace vkc {
namespace {

/// For addresses, counters and the operands on their way from memory, in floats and in halves.
constexpr int64_t kOtherRegisters = 30;
constexpr int64_t kOtherHalfRegisters = 24;
/// Where registers are few: the keys that are scored together in halves, and what each takes.
constexpr int64_t kShortKeyRun = 4;
constexpr int64_t kKeyRegisters = 6;
constexpr int64_t kMostFloatKeys = 4;
/// Split keys are bound by their fetches, of which half the usual invocations make enough.
constexpr double kSplitLoad = 2;
/// The vectors of a score that are summed in a row in halves, and the values in a trip of their
/// loop.
constexpr int64_t kHalfScoreVectors = 4;
constexpr int64_t kLongestValueRun = 16;

/// Whether there are registers for the softmax beside the products, and for unrolled loops.
bool isRoomy(const Target& target) { return target.preferences.registers > 64; }

/// Whether a score can stay in halves until it is whole.
bool isOnePart(const AttentionPlan& plan) {
  return 4 * plan.keyWidth.count().max() <= kLongestHalfSum;
}

struct AttentionTiling {
  /// The queries of a team, at most four, and the keys that a member scores in each block.
  int64_t queries = 4;
  int64_t keys = 1;
  int64_t team = 16;
  int64_t workgroupSize = 64;
  bool inHalves = false;
  /// What waits in shared memory during the products: the state of the softmax, and the sums.
  bool parksSoftmax = false;
  bool parksSums = false;

  /// `numbers` are those of the name.
  AttentionTiling(std::array<int64_t, 4> numbers, DType arithmetic, const Target& target)
      : queries(numbers[0]),
        keys(numbers[1]),
        team(numbers[2]),
        workgroupSize(numbers[3]),
        inHalves(arithmetic == DType::F16),
        parksSoftmax(inHalves && !isRoomy(target)),
        parksSums(parksSoftmax && target.preferences.cachedSharedMemory) {}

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
  /// The neighbouring columns that a member fetches together, which are 16 bytes of halves in a
  /// buffer. A texture gives one at a time, and is fastest if neighbouring members read neighbours.
  int64_t valueSpan(const Node& node, const AttentionPlan& plan) const {
    const bool comesInPairs = columns(plan) % 2 == 0 && mod(plan.valueWidth.count(), 2) == 0;
    return inHalves && comesInPairs && !readsTexture(node.operands[2]) ? 2 : 1;
  }
  /// The distance between a member's keys. Side by side they share an address in a buffer, but
  /// would have the members read rows of a texture that are far apart.
  int64_t keySpacing(const Node& node) const { return readsTexture(node.operands[1]) ? team : 1; }
  /// The keys that share each fetch of the queries.
  int64_t keyRun() const { return parksSoftmax ? std::min(keys, kShortKeyRun) : keys; }

  int64_t factorBytes() const { return inHalves ? kVectorBytes / 2 : kVectorBytes; }
  /// For the weights of one block of keys, and for the three reductions and what is parked.
  int64_t sharedBytes(const AttentionPlan& plan) const {
    const int64_t parked = (parksSoftmax ? 2 : 0) + (parksSums ? queries * columns(plan) : 0);
    return workgroupSize * (keys * factorBytes() + (3 + parked) * kVectorBytes);
  }
  bool stagesQueries(const AttentionPlan& plan, const Target& target) const {
    return sharedBytes(plan) + rowsPerGroup() * plan.keyWidth.count().max() * factorBytes() <=
           target.limits.sharedMemoryBytes;
  }
  /// The running sums, and what scoring the keys needs beside them.
  int64_t registers(const AttentionPlan& plan) const {
    const int64_t sums = parksSums ? 0 : queries * 4 * columns(plan);
    const int64_t softmax = parksSoftmax ? 0 : 2 * queries;
    if (!inHalves) return sums + softmax + keys * (queries + 4) + kOtherRegisters;
    int64_t scoring = keys * (isOnePart(plan) ? 2 : 4);
    // Scores that are floats already are in the way of the next part's keys.
    if (parksSoftmax) scoring += kKeyRegisters * keyRun() + (isOnePart(plan) ? 0 : 2 * keys);
    return sums + softmax + scoring + kOtherHalfRegisters;
  }
};

/// In instructions of one invocation, times the rounds that it takes to run them all.
double estimate(const AttentionTiling& tiling, const AttentionPlan& plan,
                const KernelContext& context, TypicalSize size) {
  const Target& target = context.target;
  const Costs::Attention& costs = target.costs.attention;
  double blocks = size(ceilDiv(plan.keys.count(), tiling.team * tiling.keys));
  auto queries = static_cast<double>(tiling.queries);
  auto keys = static_cast<double>(tiling.keys);
  // Halves are unpacked neither from memory nor from shared memory.
  double products = 4 * queries * (tiling.inHalves ? target.costs.tiles.halfProductSlots : 1);
  double fetch = tiling.inHalves ? target.costs.tiles.fetchSlots : costs.fetchSlots;
  double staged = tiling.inHalves ? 2 * target.costs.tiles.sharedFetchSlots : 4 * queries;
  double keyRuns = keys / static_cast<double>(tiling.keyRun());
  double scoring = size(plan.keyWidth.count()) * ((products + fetch) * keys + staged * keyRuns);
  double weighing = size(plan.valueWidth.count()) * keys *
                    (products + fetch / static_cast<double>(tiling.valueSpan(context.node, plan)));
  double combining = costs.blockSlots + costs.shuffleSlots * std::log2(tiling.team);
  double invocations = size(tiling.groups(plan) * tiling.workgroupSize);
  double load = context.node.withTotals ? kSplitLoad : 1;
  double rounds = std::max(1.0, load * invocations / target.preferences.busyInvocations);
  return rounds * (blocks * (scoring + weighing + combining) + queries * combining);
}

bool isPossible(const AttentionTiling& tiling, const AttentionPlan& plan,
                const KernelContext& context) {
  const Target& target = context.target;
  if (tiling.sharedBytes(plan) > target.limits.sharedMemoryBytes) return false;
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
  return tiling.keys <=
         std::min(std::max<int64_t>(tiling.queries, target.preferences.unrolledSteps),
                  kMostFloatKeys);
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
      for (int64_t keys : {8, 4, 2, 1}) {
        for (const DType arithmetic : {DType::F16, DType::F32}) {
          const int64_t workgroup =
              context.workgroupSize(std::max<int64_t>(team, 64), /*pinned=*/true);
          AttentionTiling tiling({queries, keys, team, workgroup}, arithmetic, context.target);
          // A Mali's subgroups are small enough for half as large a workgroup.
          if (tiling.parksSums && team < workgroup && !tiling.stagesQueries(plan, context.target))
            tiling.workgroupSize /= 2;
          if (!isPossible(tiling, plan, context)) continue;
          const auto costAt = [&](TypicalSize size) {
            return estimate(tiling, plan, context, size);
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

/// Ends `accessor` with the `position`th run of `span` vectors of an operand's `width`.
void returnSpan(Accessor& accessor, const Node& node, unsigned operand, const AxisGroup& width,
                const Indices& line, const IntExpr& position, int64_t span) {
  std::vector<Expr> lanes;
  for (int64_t i = 0; i < span; ++i) {
    Indices point = line;
    width.advance(point, position * span + i);
    llvm::append_range(lanes, operandVector(node, operand, width, point));
  }
  accessor.returnFactors(lanes);
}

void defineMasks(ShaderBuilder& shader, const AttentionPlan& plan) {
  const Node& node = shader.node;
  Accessor mask(shader, "loadMask");
  Indices point = rowOf(mask, node, plan);
  plan.keys.advance(point, mask.position("key", plan.keys.count()));
  mask.returnScalar(finiteMask(reindex(node.operands[3], point)));

  Accessor filled(shader, "isFilled");
  point = rowOf(filled, node, plan);
  plan.keys.advance(point, filled.position("key", plan.keys.count()));
  filled.returnScalar(reindex(filledScoresOf(node), point));
}

class Attention : public AttentionFamily {
 public:
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    return tilingsOf(context, planAttention(context.node));
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const AttentionPlan plan = planAttention(node);
    const AttentionTiling tiling(numbersIn<4>(choice.configuration), choice.arithmetic,
                                 shader.target);
    if (tiling.inHalves) shader.useHalves();
    // Halves in so few registers are for a Mali, or a bundle that one may run. Shuffles in each
    // block would be most of its work there.
    if (shufflesPay(shader.target) && !tiling.parksSoftmax) shader.useSubgroups();

    // Keys are read two vectors at a time where that comes out even, which is 16 bytes of halves.
    const int64_t span = mod(plan.keyWidth.count(), 2) == 0 ? 2 : 1;
    const IntExpr widthSteps = floorDiv(plan.keyWidth.count(), span);
    const int64_t steps = widthSteps.max();
    const int64_t sumSteps = tiling.inHalves ? std::gcd(steps, kHalfScoreVectors / span) : 1;
    const int64_t valueSpan = tiling.valueSpan(node, plan);
    const IntExpr valueSpans = floorDiv(plan.valueWidth.count(), valueSpan);
    const int64_t valueRun = std::min<int64_t>(tiling.keys * tiling.across(plan), kLongestValueRun);

    // What an unrolled loop counts is a parameter of its own, and so becomes a literal offset.
    Accessor query(shader, "loadQuery");
    Indices point = pointAt(node, {{plan.batches, query.position("batch", plan.batches.count())}});
    plan.rows.advance(point, query.position("row", plan.rows.count()));
    returnSpan(query, node, 0, plan.keyWidth, point, query.position("step", widthSteps), span);

    Accessor key(shader, "loadKey");
    point = pointAt(node, {{plan.batches, key.position("batch", plan.batches.count())}});
    plan.keys.advance(point, key.position("key", plan.keys.count()));
    const IntExpr sum = key.position("sum", floorDiv(widthSteps, sumSteps));
    returnSpan(key, node, 1, plan.keyWidth, point, sum * sumSteps + key.position("step", sumSteps),
               span);

    Accessor value(shader, "loadValue");
    point = pointAt(node, {{plan.batches, value.position("batch", plan.batches.count())}});
    plan.keys.advance(point, value.position("key", plan.keys.count()));
    returnSpan(value, node, 2, plan.valueWidth, point, value.position("span", valueSpans),
               valueSpan);

    if (tiling.inHalves) {
      Accessor ofRun(shader, "loadValueOfRun");
      point = pointAt(node, {{plan.batches, ofRun.position("batch", plan.batches.count())}});
      const IntExpr columns = ofRun.position("span", valueSpans);
      const IntExpr run = ofRun.position("run", max(floorDiv(plan.keys.count(), valueRun), 1));
      plan.keys.advance(point, run * valueRun + ofRun.position("key", valueRun));
      returnSpan(ofRun, node, 2, plan.valueWidth, point, columns, valueSpan);
    }
    defineMasks(shader, plan);
    defineAttention(shader, plan);

    int64_t partSums = kLongestHalfSum / (4 * span * sumSteps);
    while (steps / sumSteps % partSums != 0) --partSums;
    const auto loop = [](bool unrolls) { return unrolls ? "[[unroll]]" : "[[dont_unroll]]"; };
    shader.define("SUM_STEPS", sumSteps);
    shader.define("PART_SUMS", partSums);
    shader.defineText("SUM_LOOP", loop(!tiling.parksSoftmax));
    shader.defineText("PART_LOOP", loop(steps == partSums * sumSteps));
    shader.define("KEY_RUN", tiling.keyRun());
    shader.define("KEY_SPACING", tiling.keySpacing(node));
    shader.define("VALUE_SPAN", valueSpan);
    shader.define("VALUE_RUN", valueRun);
    shader.define("IS_ONE_BLOCK", int{plan.keys.count().max() <= tiling.team * tiling.keys});
    shader.define("PARKS_SUMS", int{tiling.parksSums});
    shader.define("PARKS_SOFTMAX", int{tiling.parksSoftmax});
    shader.define("SPAN", span);
    shader.define("WIDTH_STEPS", widthSteps);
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
        tiling.workgroupSize, tiling.groups(plan));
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
