// Flash attention on matrix units, or tensor cores: kernels/cooperative_attention.glsl.
#include <cmath>
#include "compiler/codegen/families/shared/attention.h"
#include "compiler/codegen/families/shared/cooperative.h"
#include "compiler/ir/core/attention_mask.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/integers/typical_size.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

/// With fewer queries than this for each set of keys, most of a fragment would be padding.
constexpr int64_t kFewestRows = 8;

/// The values' columns that one workgroup sums, and that go out through shared memory at once.
constexpr int64_t kWidestPart = 128;
constexpr int64_t kWidestBand = 64;
/// The whole numbers up to this are exact as halves.
constexpr int64_t kExactHalves = 2048;

/// How many fragments the widths of a head take.
struct Fragments {
  int64_t key = 0;
  /// Wide values are cut into parts, each with workgroups of its own that compute all the scores.
  int64_t parts = 0;
  int64_t value = 0;
  int64_t band = 0;

  Fragments(const AttentionPlan& plan, const MatrixShape& shape)
      : key(ceilDiv(plan.keyWidth.count(), shape.k / 4).max()),
        parts(ceilDiv(plan.valueWidth.count(), kWidestPart / 4).max()),
        value(ceilDiv(plan.valueWidth.count(), parts * shape.n / 4).max()),
        band(std::clamp<int64_t>(kWidestBand / shape.n, 1, value)) {
    while (value % band != 0) --band;
  }
};

struct Tiling {
  /// The queries of one subgroup, and the keys that it scores at once.
  int64_t rows = 0;
  int64_t block = 0;
  /// The subgroups along the queries and along the keys.
  int64_t down = 0;
  int64_t slices = 0;
  /// Those that are staged at once.
  int64_t keys = 0;

  std::string name() const {
    return concat(rows, "x", block, " by ", down, "x", slices, " of ", keys);
  }
  int64_t subgroups() const { return down * slices; }
  IntExpr groups(const AttentionPlan& plan, const Fragments& fragments) const {
    return plan.batches.count() * fragments.parts * ceilDiv(plan.rows.count(), rows * down);
  }
  /// The size of `tiles` in cooperative_attention.glsl, for the largest of its three uses.
  int64_t tileVectors(const Fragments& fragments, const MatrixShape& shape) const {
    const int64_t keyPitch = fragments.key * shape.k / 8 + 1;
    const int64_t valuePitch = fragments.value * shape.n / 8 + 1;
    const int64_t lines = subgroups() * shape.m;
    return std::max({rows * down * keyPitch,
                     keys * (keyPitch + valuePitch) + lines * (block / 4 + 1),
                     lines * ((fragments.band + 1) * shape.n / 4 + 1)});
  }
  /// Those of one invocation that hold matrices, and the keys and values that it has fetched.
  int64_t registers(const Fragments& fragments, const MatrixShape& shape, int64_t width) const {
    const int64_t keyWords = fragments.key * shape.k / 2;
    const int64_t values = fragments.value * shape.n;
    return (rows * (keyWords + values + 2 * shape.n + block) +
            keys * (keyWords + values / 2) / subgroups()) /
           width;
  }
  int64_t sharedBytes(const Fragments& fragments, const MatrixShape& shape) const {
    return 16 * tileVectors(fragments, shape) + 4 * subgroups() * (rows + shape.m) +
           6 * shape.m * shape.n;
  }
};

/// Whether `size` never falls as coordinate `axis` rises. False means only that there is no proof.
bool neverFalls(const IntExpr& size, unsigned axis) {
  return llvm::all_of(size.terms(), [&](const IntExpr::Term& term) {
    const auto varies = [&](const AtomRef& atom) { return (atom->axes >> axis & 1) != 0; };
    if (llvm::none_of(term.factors, varies)) return true;
    const Atom& atom = *term.factors.front();
    if (term.factors.size() > 1 || term.coefficient < 0 || atom.kind == Atom::Mod) return false;
    if (atom.kind == Atom::FloorDiv && atom.b.constant().value_or(0) <= 0) return false;
    return atom.isLeaf() || (neverFalls(atom.a, axis) && neverFalls(atom.b, axis));
  });
}

/// The kernel takes the bounds of a run of rows from its first and its last.
bool laterRowsSeeMore(const Node& node, const AttentionPlan& plan) {
  const IntExpr visible = node.visibleKeys.value_or(0);
  return neverFalls(visible, plan.rows.axes.front().id) &&
         llvm::none_of(llvm::drop_begin(plan.rows.axes), [&](const Axis& axis) {
           return axis.extent != 1 && (visible.axes() >> axis.id & 1) != 0;
         });
}

/// A decoding step would also leave most cores idle, which the other kernel's small tiles do not.
bool hasTooFewRows(const KernelContext& context, const AttentionPlan& plan) {
  return plan.rows.count().max() < kFewestRows ||
         (plan.rows.axes.front().extent.max() <= kMostStepQueries &&
          pointsOf(plan.batches.count()) < coresOf(context.target));
}

/// Whether a block that every row sees can be weighed in the registers that hold its scores.
bool weighsInPlace(const Node& node, const MatrixShape& shape) {
  return !hasMask(node) && node.scale > 0 && shape.n == shape.k &&
         shape.m * shape.n <= kExactHalves;
}

/// In cycles: the workgroups of the busiest core, one after another.
double estimate(const Tiling& tiling, const AttentionPlan& plan, const MatrixShape& shape,
                const KernelContext& context, TypicalSize size) {
  const Costs::Matrix& costs = context.target.costs.matrix;
  const Fragments fragments(plan, shape);
  const int64_t width = context.variant.subgroupSize;
  const int64_t products =
      tiling.rows * tiling.block * (fragments.key * shape.k + fragments.value * shape.n);
  const double alone =
      costs.attentionBlockCycles + size(products) / costs.attentionProductsPerCycle;
  // Subgroups hide about half of each other's waits.
  const double crowding =
      (1 + size(ceilDiv(tiling.subgroups() * width, std::llround(costs.issuingInvocations)))) / 2;
  const double spilling =
      std::max(1.0, (costs.baseRegisters + size(tiling.registers(fragments, shape, width))) /
                        context.target.preferences.registers);
  const double block = alone * crowding * spilling * spilling;
  const double round =
      costs.attentionRoundCycles + block * size(tiling.keys / (tiling.slices * tiling.block));
  const double rounds = size(ceilDiv(plan.keys.count(), tiling.keys));
  return std::ceil(size(tiling.groups(plan, fragments)) / coresOf(context.target)) *
         (rounds * round + costs.attentionStartRounds * (costs.attentionRoundCycles + block));
}

std::vector<Candidate> tilingsOf(const KernelContext& context, const AttentionPlan& plan,
                                 const MatrixShape& shape) {
  static constexpr std::pair<int64_t, int64_t> kArrangements[] = {
      {8, 1}, {4, 1}, {4, 2}, {2, 2}, {2, 4}};
  const Limits& limits = context.target.limits;
  const Fragments fragments(plan, shape);
  const int64_t width = context.variant.subgroupSize;
  const auto fits = [&](const Tiling& tiling) {
    return tiling.subgroups() * width <= limits.workgroupInvocations &&
           tiling.subgroups() <= limits.workgroupSubgroups && tiling.block % shape.k == 0 &&
           width % (tiling.block / 8) == 0 && shape.m * tiling.block % (8 * width) == 0 &&
           tiling.sharedBytes(fragments, shape) <= limits.sharedMemoryBytes;
  };
  // A prompt goes into a cache in pieces, and all but the last of them have the largest size.
  const bool readsCache =
      isStatic(context.node.inner) && context.node.visibleKeys.value_or(0).hasSymbols();
  std::vector<Candidate> tilings;
  for (const auto& [down, slices] : kArrangements) {
    for (const int64_t rows : {shape.m, 2 * shape.m}) {
      for (const int64_t block : {shape.n, 2 * shape.n}) {
        for (int64_t steps = 1; steps <= (slices == 1 ? 2 : 1); ++steps) {
          const Tiling tiling{rows, block, down, slices, block * slices * steps};
          if (!fits(tiling)) continue;
          const auto at = [&](TypicalSize size) {
            return estimate(tiling, plan, shape, context, size);
          };
          const double cost = readsCache ? at({1}) : costOverSizes(at);
          tilings.push_back({tiling.name(), cost, DType::F16});
        }
      }
    }
  }
  return tilings;
}

/// Defines `maskScores`, which scales and masks a row's scores for eight keys.
void defineMaskScores(ShaderBuilder& shader, const AttentionPlan& plan) {
  const Node& node = shader.node;
  const IntExpr eights = ceilDiv(plan.keys.count(), 8);
  Accessor accessor(shader, "maskScores");
  const Indices row = rowOf(accessor, node, plan);
  const IntExpr first = accessor.position("eight", eights) * 8;
  std::vector<Expr> lanes = accessor.vectors("scores", ScalarType::Float, 2);
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    Indices point = row;
    plan.keys.advance(point, first + static_cast<int64_t>(lane));
    lanes[lane] = select(reindex(filledScoresOf(node), point), floatLiteral(0), lanes[lane]) *
                  floatLiteral(node.scale);
    if (hasMask(node)) lanes[lane] = lanes[lane] + finiteMask(reindex(node.operands[3], point));
  }
  accessor.returnVectors(lanes);
  shader.define("KEY_EIGHTS", eights);
}

class CooperativeAttention : public AttentionFamily {
 public:
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    const MatrixShape* shape = matrixShapeFor(context);
    const AttentionPlan plan = planAttention(context.node);
    if (!shape || context.node.withTotals || hasTooFewRows(context, plan) ||
        plan.keyWidth.count().range().min == 0 || !laterRowsSeeMore(context.node, plan))
      return {};
    return tilingsOf(context, plan, *shape);
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const MatrixShape* shape = matrixShapeFor(shader);
    const AttentionPlan plan = planAttention(node);
    const Fragments fragments(plan, *shape);
    const auto [rows, block, down, slices, keys] = numbersIn<5>(choice.configuration);
    const Tiling tiling{rows, block, down, slices, keys};
    useCooperativeMatrices(shader, *shape);
    shader.requireExtension("GL_KHR_shader_subgroup_vote");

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
    defineMaskScores(shader, plan);
    defineAttention(shader, plan);

    shader.define("BATCHES", plan.batches.count());
    shader.define("FRAGMENTS_DOWN", rows / shape->m);
    shader.define("BLOCK", block);
    shader.define("TEAM_LEVELS", llvm::Log2_64(block / 8));
    shader.define("DOWN", down);
    shader.define("SLICES", slices);
    shader.define("TILE_KEYS", keys);
    shader.define("TILE_VECTORS", tiling.tileVectors(fragments, *shape));
    shader.define("KEY_FRAGMENTS", fragments.key);
    shader.define("PARTS", fragments.parts);
    shader.define("VALUE_FRAGMENTS", fragments.value);
    shader.define("BAND_FRAGMENTS", fragments.band);
    shader.define("LIVE_KEY_PAIRS", ceilDiv(plan.keyWidth.count(), 2));
    shader.define("LIVE_VALUE_PAIRS", ceilDiv(plan.valueWidth.count(), 2));
    shader.define("WEIGHS_IN_PLACE", int{weighsInPlace(node, *shape)});
    return shader.finish("matrix attention " + choice.configuration,
                         {"cooperative.glsl", "cooperative_attention.glsl"},
                         tiling.subgroups() * shader.variant.subgroupSize,
                         tiling.groups(plan, fragments));
  }
};

}  // namespace

const KernelFamily& cooperativeAttentionFamily() {
  static const CooperativeAttention kFamily;
  return kFamily;
}

}  // namespace vkc
