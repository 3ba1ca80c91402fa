// The kernels whose result has the shape of their operand, and that work along lines of it.
#include "compiler/codegen/kernels.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// Defines `load(row, step, filler)`, `store(row, step, values)` and ALONG_LANES, and forms teams.
Teams defineLines(ShaderBuilder& shader, llvm::StringRef kernel, int passes, AxisGroup& rows,
                  AxisGroup& steps) {
  const Node& node = shader.node;
  unsigned packed = node.layout->packedAxis;
  bool along = llvm::is_contained(node.axes, packed);
  rows = resultVectors(node, node.axes);
  steps = groupOf(node, node.axes, along ? std::optional(packed) : std::nullopt);
  auto pointOf = [&](Accessor& accessor) {
    IntExpr row = accessor.position("row", rows.count());
    return pointAt(node, {{rows, row}, {steps, accessor.position("step", steps.count())}});
  };

  Accessor load(shader, "load");
  Indices start = pointOf(load);
  std::vector<Expr> lanes = load.vector("filler", node.operands[0]->type);
  for (const auto& lane : llvm::enumerate(resultVectors(node).lanes(start))) {
    Expr live = along && lane.index() != 0 ? isLive(node, lane.value(), packed) : boolLiteral(true);
    lanes[lane.index()] =
        select(live, reindex(node.operands[0], lane.value()), lanes[lane.index()]);
  }
  load.returnVector(lanes);

  Accessor live(shader, "liveLanes");
  start = pointOf(live);
  lanes.assign(4, boolLiteral(!along));
  for (const auto& lane : llvm::enumerate(steps.lanes(start))) {
    if (along) lanes[lane.index()] = isLive(node, lane.value(), packed);
  }
  live.returnVector(lanes);

  Accessor store(shader, "store");
  storeAccumulators(store, node, pointOf(store));

  shader.define("ALONG_LANES", along ? 1 : 0);
  return formTeams(shader, kernel, rows.count(), steps.count(), along, passes);
}

}  // namespace

ShaderSource generateNormalize(ShaderBuilder& shader) {
  const Node& node = shader.node;
  AxisGroup rows;
  AxisGroup steps;
  const int passes = node.normalizer == Normalizer::RootMeanSquare ? 2 : 3;
  Teams teams = defineLines(shader, nameOf(node.normalizer), passes, rows, steps);
  int64_t perMember = ceilDiv(steps.count(), teams.size).max();
  shader.define("KEPT_VECTORS", perMember <= kMostKeptSteps ? perMember : 0);
  shader.define("ROW_LENGTH", groupOf(node, node.axes).count());
  shader.define(nameOf(node.normalizer).upper(), 1);
  shader.defineText("EPSILON", glslLiteral(ScalarType::Float, node.epsilon));
  return shader.finish(concat(nameOf(node.normalizer), " ", teams.name()),
                       {"team.glsl", "normalize.glsl"}, teams.workgroupSize,
                       ceilDiv(rows.count(), teams.perGroup()));
}

ShaderSource generateScan(ShaderBuilder& shader) {
  AxisGroup rows;
  AxisGroup steps;
  Teams teams = defineLines(shader, "scan", /*passes=*/1, rows, steps);
  defineCombiner(shader, shader.node.combiner, shader.node.accumulatorType());
  return shader.finish("scan " + teams.name(), {"team.glsl", "scan.glsl"}, teams.workgroupSize,
                       ceilDiv(rows.count(), teams.perGroup()));
}

}  // namespace vkc
