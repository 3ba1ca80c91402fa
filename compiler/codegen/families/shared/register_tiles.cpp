#include "compiler/codegen/families/shared/register_tiles.h"

#include <bit>
#include <cmath>

#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

constexpr unsigned kWorkgroupSize = 128;
constexpr const char* kStaged = " staged";
constexpr int64_t kMostSlices = 32;
/// Eight vectors of halves, or of floats, are whole cache lines.
constexpr int64_t kColumnsThatShare = 8;
/// A line of up to this many steps is written out, so that neighbouring rows share its loads.
constexpr int64_t kLongestUnrolledLine = 8;

// Instructions and registers that the generated code takes on any GPU.
constexpr double kStartSlots = 30;
constexpr double kLoopSlots = 4;
constexpr double kTapSlotsPerRow = 4;
constexpr double kBarrierSlots = 10;
constexpr int64_t kCounterRegisters = 12;

/// Whether layers of all sizes are to have one form of the kernel, and so may share a shader.
bool isGeneral(const KernelContext& context, const RegisterTiling& tiling) {
  return context.target.preferences.fewPipelines && !tiling.isStaged;
}

/// The order of the tiles, slowest first.
Shape tileDigits(const MatmulPlan& plan, const RegisterTiling& tiling) {
  return {plan.batches.count(), ceilDiv(rowTiles(plan, tiling), tiling.down),
          ceilDiv(columnTiles(plan, tiling), tiling.across), tiling.down, tiling.across};
}

IntExpr groupsOf(const KernelContext& context, const MatmulPlan& plan,
                 const RegisterTiling& tiling) {
  return ceilDiv(elementCount(tileDigits(plan, tiling)),
                 context.workgroupSize(kWorkgroupSize) / tiling.slices);
}

/// The last tile overlaps the one before it, if that keeps all its rows inside.
IntExpr firstRowOf(const MatmulPlan& plan, const RegisterTiling& tiling, const IntExpr& tile) {
  const IntExpr last = plan.rows.count() - tiling.rows;
  return last.isConstant() && last.offset() >= 0 ? min(tile * tiling.rows, last)
                                                 : tile * tiling.rows;
}

/// The registers for each row of a tile: none if its address is the first row's plus a literal.
int64_t addressRegisters(const Node& node, const MatmulPlan& plan, const RegisterTiling& tiling) {
  const auto isLong = [](const Axis& axis) { return axis.extent != 1; };
  const auto last = llvm::find_if(llvm::reverse(plan.rows.axes), isLong);
  const bool staysInLine = mod(last->extent, tiling.rows) == 0;
  if (plan.depth.axes.size() > 1) return staysInLine ? 1 : 4;
  if (staysInLine) return 0;
  if (readsTexture(node.operands[plan.left])) return 2;
  // With a stride, one line does not start where the last one ended.
  const Expr load = largestLoad(node.operands[plan.left]);
  if (load && !axisAlong(load, last->id)) return 2;
  return plan.rows.count().isConstant() || plan.rows.count().max() % tiling.rows == 0 ? 0 : 1;
}

/// Those of one invocation, from the first chunk to the last.
double depthSlots(const DepthLoops& loops, const RegisterTiling& tiling, const TileWork& work,
                  const Costs::Tiles& costs, TypicalSize size) {
  const double fetchSlots =
      tiling.across >= kColumnsThatShare ? costs.sharedFetchSlots : costs.fetchSlots;
  const double run =
      static_cast<double>(loops.runLength) * (work.slots + fetchSlots * work.fetches) + kLoopSlots;
  double tapSlots = loops.hasWindow() ? kTapSlotsPerRow * static_cast<double>(tiling.rows + 2) : 0;
  if (loops.unrollsLines()) tapSlots /= 2;
  const double runs = std::min(size(loops.runs()), static_cast<double>(loops.chunkRuns));
  double chunk = (loops.wholeLines ? size(loops.taps.count()) : 1) * (tapSlots + runs * run);
  if (tiling.isStaged) {
    const auto share =
        static_cast<double>(loops.runLength * tiling.vectors) / static_cast<double>(tiling.down);
    chunk += 2 * kBarrierSlots + runs * share * work.stagingSlots;
  }
  return std::ceil(size(loops.chunks()) / static_cast<double>(tiling.slices)) *
         (chunk + work.chunkSlots);
}

/// Long chunks save arithmetic on addresses and sums, and short ones divide evenly among slices.
DepthLoops bestLoops(const KernelContext& context, const MatmulPlan& plan,
                     const RegisterTiling& tiling, const TileWork& work) {
  DepthLoops loops(plan, work.runLength);
  DepthLoops best = loops;
  const auto consider = [&] {
    const Costs::Tiles& costs = context.target.costs.tiles;
    if (depthSlots(loops, tiling, work, costs, {}) < depthSlots(best, tiling, work, costs, {}))
      best = loops;
  };
  const int64_t runs = std::max<int64_t>(loops.runs().max(), 1);
  const int64_t mostRuns = work.chunkSteps == 0 ? runs : work.chunkSteps / work.runLength;
  // A first layer's whole lines are worth a shader of its own.
  if (isGeneral(context, tiling) && loops.steps.count() != 1) {
    loops.chunkRuns = std::min(runs, mostRuns);
    return loops;
  }
  for (int64_t parts = ceilDiv(runs, mostRuns).offset(), tried = 0;
       parts < runs && tried < 2 * tiling.slices; ++parts, ++tried) {
    loops.chunkRuns = ceilDiv(runs, parts).offset();
    consider();
  }
  if (!tiling.isStaged && loops.hasWindow() && loops.runs().isConstant() &&
      loops.taps.count().isConstant() &&
      (work.chunkSteps == 0 || loops.taps.count().max() * runs <= mostRuns)) {
    loops.wholeLines = true;
    loops.chunkRuns = runs;
    consider();
  }
  return best;
}

/// In microseconds.
double estimate(const KernelContext& context, const MatmulPlan& plan, const RegisterTiling& tiling,
                const TileWork& work) {
  const Costs::Tiles& costs = context.target.costs.tiles;
  const DepthLoops loops = bestLoops(context, plan, tiling, work);
  const IntExpr invocations =
      groupsOf(context, plan, tiling) * context.workgroupSize(kWorkgroupSize);
  const auto sums = static_cast<double>(tiling.sums());
  const double finishing = tiling.slices > 1 ? costs.sliceSlots + 4 * sums : 2 * sums;
  const auto start =
      kStartSlots +
      kTapSlotsPerRow *
          static_cast<double>(tiling.rows * addressRegisters(context.node, plan, tiling));
  return matmulCost(context, plan, [&](TypicalSize size) {
    // Fewer invocations than fill the GPU take as long as that many.
    const double least =
        isGeneral(context, tiling) ? 0 : context.target.preferences.busyInvocations;
    const double lanes = std::max(size(invocations), least);
    return lanes * (start + depthSlots(loops, tiling, work, costs, size) + finishing) /
           costs.slotsPerMicrosecond;
  });
}

/// The largest divisor of `count` up to `most`; 1 if the count is dynamic.
int64_t divisorOf(const IntExpr& count, int64_t most) {
  while (most > 1 && mod(count, most) != 0) --most;
  return most;
}

/// A block for each workgroup; and, if that leaves invocations idle, blocks that fit exactly.
std::vector<RegisterTiling> arrangementsOf(RegisterTiling tiling, const MatmulPlan& plan,
                                           int64_t tiles) {
  const IntExpr rows = rowTiles(plan, tiling);
  const IntExpr columns = columnTiles(plan, tiling);
  tiling.across = std::min<int64_t>(
      {static_cast<int64_t>(std::bit_ceil<uint64_t>(columns.max())), tiles, kColumnsThatShare});
  tiling.down = tiles / tiling.across;
  std::vector<RegisterTiling> tilings = {tiling};
  if (mod(columns, tiling.across) != 0) tiling.across = divisorOf(columns, 2 * kColumnsThatShare);
  if (rows.isConstant() && mod(rows, tiling.down) != 0) {
    const int64_t down = divisorOf(rows, 2 * tiling.down);
    tiling.down = 2 * down >= tiling.down ? down : rows.max();
  }
  if (!rows.isConstant() && rows.max() % tiling.down != 0)
    tiling.down = std::min<int64_t>(tiling.down, 4);
  if (tiling.name() != tilings[0].name()) tilings.push_back(tiling);
  return tilings;
}

/// A block for each workgroup, if a chunk of its columns fits in shared memory.
std::vector<RegisterTiling> stagedArrangementsOf(RegisterTiling tiling, const MatmulPlan& plan,
                                                 const KernelContext& context,
                                                 const TileWork& work) {
  const int64_t stepBytes = 16 * bitWidth(work.arithmetic) / 8;
  std::vector<RegisterTiling> tilings;
  for (const int64_t across : {kColumnsThatShare, kColumnsThatShare / 2}) {
    tiling.across = across;
    tiling.down = context.workgroupSize(kWorkgroupSize) / across;
    if (tiling.down > 1 && across <= columnTiles(plan, tiling).max() &&
        across * tiling.vectors * work.chunkSteps * stepBytes <=
            context.target.limits.sharedMemoryBytes) {
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

/// The ways to run tiles of one shape; none if it takes too many registers.
std::vector<RegisterTiling> tilingsOf(RegisterTiling shape, const MatmulPlan& plan,
                                      const KernelContext& context, const TileWork& work) {
  const Target& target = context.target;
  const int64_t registers =
      work.registers + kCounterRegisters + shape.rows * addressRegisters(context.node, plan, shape);
  if (shape.sums() > 4 && registers > target.preferences.registers) return {};
  if (shape.isStaged) return stagedArrangementsOf(shape, plan, context, work);
  if (isGeneral(context, shape)) {
    // Other numbers of rows suit some layers and not others.
    if (!std::has_single_bit<uint64_t>(shape.rows)) return {};
    shape.across = columnTiles(plan, shape).isConstant() ? columnTiles(plan, shape).max() : 1;
    return {shape};
  }
  const int64_t workgroup = context.workgroupSize(kWorkgroupSize);
  const int64_t runs = floorDiv(plan.depth.count(), work.runLength).max();
  std::vector<RegisterTiling> tilings;
  for (; shape.slices <= std::min(runs, kMostSlices); shape.slices *= 2) {
    if (shape.slices > 1 && workgroup * shape.sums() * 4 > target.limits.sharedMemoryBytes) break;
    llvm::append_range(tilings, arrangementsOf(shape, plan, workgroup / shape.slices));
  }
  return tilings;
}

void defineTileAt(ShaderBuilder& shader, const MatmulPlan& plan, const RegisterTiling& tiling) {
  const Shape digits = tileDigits(plan, tiling);
  Accessor accessor(shader, "tileAt");
  const int64_t tiles = shader.workgroupSize(kWorkgroupSize) / tiling.slices;
  // With a workgroup to spare, the tests are there whether or not the last one is full.
  const IntExpr groups = groupsOf(shader, plan, tiling) + (isGeneral(shader, tiling) ? 1 : 0);
  const IntExpr number = accessor.position("number", groups * tiles);
  const Indices at = unflatten(number, digits);
  const std::pair<IntExpr, IntExpr> places[] = {
      {at[0], plan.batches.count()},
      {at[1] * tiling.down + at[3], rowTiles(plan, tiling)},
      {at[2] * tiling.across + at[4], columnTiles(plan, tiling)}};
  std::vector<Expr> lanes;
  Expr exists = nonNegative(elementCount(digits) - 1 - number);
  for (const auto& [place, count] : places) {
    lanes.push_back(indexValue(min(place, count - 1)));
    exists = apply(ExprKind::And, {exists, nonNegative(count - 1 - place)});
  }
  lanes.push_back(convert(exists, ScalarType::Int));
  accessor.returnVector(lanes);
}

/// `chunkAt`, which gives a chunk's line, first tap and first run, and the loops within one.
void defineChunks(ShaderBuilder& shader, const DepthLoops& loops, bool isGeneral) {
  Accessor accessor(shader, "chunkAt");
  const Indices at = unflatten(accessor.position("chunk", loops.chunks()),
                               {loops.lines.count(), loops.wholeLines ? 1 : loops.taps.count(),
                                ceilDiv(loops.runs(), loops.chunkRuns)});
  accessor.returnVector(
      {indexValue(at[0]), indexValue(at[1]), indexValue(at[2] * loops.chunkRuns)});
  shader.defineSharable("CHUNKS", loops.chunks());
  shader.define("CHUNK_TAPS", loops.wholeLines ? loops.taps.count().max() : 1);
  const bool unrollsLines = loops.unrollsLines();
  // A driver that unrolls by itself does not count the registers.
  shader.defineText("TAP_LOOP", unrollsLines ? "[[unroll]]" : "[[dont_unroll]]");
  const bool countsRuns = isGeneral && !unrollsLines;
  const auto defineRuns = countsRuns ? &ShaderBuilder::defineSharable : &ShaderBuilder::define;
  (shader.*defineRuns)("RUNS", loops.runs());
  (shader.*defineRuns)("CHUNK_RUNS", loops.chunkRuns);
  shader.define("CHUNKS_ARE_WHOLE", !countsRuns && mod(loops.runs(), loops.chunkRuns) == 0);
  shader.define("UNROLLS_RUNS", !countsRuns && (unrollsLines || loops.chunkRuns == 1));
}

}  // namespace

RegisterTiling RegisterTiling::of(const KernelChoice& choice) {
  const auto [rows, columns, down, across, slices] = numbersIn<5>(choice.configuration);
  return {rows, columns / 4, down, across, slices, choice.configuration.ends_with(kStaged)};
}

std::string RegisterTiling::name() const {
  return concat(rows, "x", vectors * 4, " by ", down, "x", across, "x", slices,
                isStaged ? kStaged : "");
}

DepthLoops::DepthLoops(const MatmulPlan& plan, int64_t runLength)
    : lines(plan.depth), runLength(runLength) {
  lines.width = 1;
  for (AxisGroup* inner : {&steps, &taps}) {
    if (lines.axes.empty()) break;
    inner->axes = {lines.axes.back()};
    lines.axes.pop_back();
  }
  steps.width = 4;
}

bool DepthLoops::unrollsLines() const {
  return wholeLines && taps.count().max() * steps.count().max() <= kLongestUnrolledLine;
}

IntExpr DepthLoops::chunks() const {
  return wholeLines ? lines.count() : lines.count() * taps.count() * ceilDiv(runs(), chunkRuns);
}

Indices DepthLoops::tapOf(Accessor& accessor, const Node& node, const MatmulPlan& plan,
                          const IntExpr& batch) const {
  const IntExpr line = accessor.position("line", lines.count());
  return pointAt(
      node, {{plan.batches, batch}, {lines, line}, {taps, accessor.position("tap", taps.count())}});
}

std::vector<Candidate> RegisterTileFamily::candidates(const KernelContext& context) const {
  if (context.runs == KernelContext::FewRows) return {};
  constexpr std::pair<int64_t, int64_t> kShapes[] = {{8, 2}, {4, 2}, {8, 1}, {4, 1}, {2, 2},
                                                     {2, 1}, {1, 1}, {7, 2}, {6, 2}, {5, 2},
                                                     {3, 2}, {7, 1}, {6, 1}, {5, 1}, {3, 1}};
  const MatmulPlan plan = planOf(context.node);
  std::vector<Candidate> candidates;
  for (const DType arithmetic : arithmetics(context)) {
    for (const bool isStaged : {false, true}) {
      for (const auto& [rows, vectors] : kShapes) {
        const RegisterTiling shape{.rows = rows, .vectors = vectors, .isStaged = isStaged};
        if (mod(plan.columns.count(), vectors) != 0) continue;
        const std::optional<TileWork> work = workOf(context, plan, shape, arithmetic);
        if (!work) continue;
        for (const RegisterTiling& tiling : tilingsOf(shape, plan, context, *work))
          candidates.push_back({tiling.name(), estimate(context, plan, tiling, *work), arithmetic});
      }
    }
  }
  return candidates;
}

DepthLoops RegisterTileFamily::loopsOf(const KernelContext& context, const MatmulPlan& plan,
                                       const KernelChoice& choice) const {
  const RegisterTiling tiling = RegisterTiling::of(choice);
  return bestLoops(context, plan, tiling, *workOf(context, plan, tiling, choice.arithmetic));
}

ShaderSource RegisterTileFamily::finish(ShaderBuilder& shader, const KernelChoice& choice,
                                        llvm::StringRef kernel,
                                        ArrayRef<llvm::StringRef> files) const {
  const MatmulPlan plan = planOf(shader.node);
  const RegisterTiling tiling = RegisterTiling::of(choice);
  defineTileAt(shader, plan, tiling);
  defineChunks(shader, loopsOf(shader, plan, choice), isGeneral(shader, tiling));

  Accessor store(shader, "store");
  Indices point =
      pointAt(shader.node, {{plan.batches, store.position("batch", plan.batches.count())}});
  const IntExpr rowTile = store.position("rowTile", rowTiles(plan, tiling));
  const IntExpr columnTile = store.position("columnTile", columnTiles(plan, tiling));
  const IntExpr row = store.position("row", tiling.rows);
  point = rowOfTile(point, plan, tiling, rowTile, row);
  point = columnOfTile(point, plan, tiling, columnTile, store.position("vector", tiling.vectors));
  const IntExpr first = rowTile * tiling.rows;
  const Expr isOwn =
      inRange(firstRowOf(plan, tiling, rowTile) + row - first, plan.rows.count() - first);
  storeAccumulators(store, shader.node, point,
                    mod(plan.rows.count(), tiling.rows) == 0 ? boolLiteral(true) : isOwn);

  shader.define("TILE_ROWS", tiling.rows);
  shader.define("TILE_VECTORS", tiling.vectors);
  shader.define("TILE_SIZE", tiling.rows * tiling.vectors);
  shader.define("SLICES", tiling.slices);
  shader.define("STAGED_ACROSS", tiling.isStaged ? tiling.across : 0);
  return shader.finish(concat(kernel, choice.configuration), files,
                       shader.workgroupSize(kWorkgroupSize),
                       groupsOf(shader, plan, tiling) * choice.enabled);
}

Indices rowOfTile(Indices start, const MatmulPlan& plan, const RegisterTiling& tiling,
                  const IntExpr& tile, const IntExpr& row) {
  plan.rows.advance(start, firstRowOf(plan, tiling, tile) + row);
  return start;
}

Indices columnOfTile(Indices start, const MatmulPlan& plan, const RegisterTiling& tiling,
                     const IntExpr& tile, const IntExpr& vector) {
  plan.columns.advance(start, tile * tiling.vectors + vector);
  return start;
}

IntExpr rowTiles(const MatmulPlan& plan, const RegisterTiling& tiling) {
  return ceilDiv(plan.rows.count(), tiling.rows);
}

IntExpr columnTiles(const MatmulPlan& plan, const RegisterTiling& tiling) {
  return floorDiv(plan.columns.count(), tiling.vectors);
}

}  // namespace vkc
