#include "compiler/codegen/families/shared/lines.h"

#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

namespace {

bool isAlongLanes(const Node& node) {
  return llvm::is_contained(node.axes, node.layout->packedAxis);
}

AxisGroup stepsOf(const Node& node) {
  return groupOf(node, node.axes,
                 isAlongLanes(node) ? std::optional(node.layout->packedAxis) : std::nullopt);
}

}  // namespace

TeamWork lineWork(const Node& node, int passes) {
  return {resultVectors(node, node.axes).count(), stepsOf(node).count(), isAlongLanes(node),
          passes};
}

void defineLines(ShaderBuilder& shader) {
  const Node& node = shader.node;
  const unsigned packed = node.layout->packedAxis;
  const bool along = isAlongLanes(node);
  const AxisGroup rows = resultVectors(node, node.axes);
  const AxisGroup steps = stepsOf(node);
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
}

}  // namespace vkc
