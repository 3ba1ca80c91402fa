#include "compiler/codegen/kernels.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {

ShaderSource generateScatter(ShaderBuilder& shader) {
  const Node& node = shader.node;
  ScatterPlan plan = planScatter(node, node.layout->packedAxis);

  Accessor update(shader, "update");
  IntExpr line = update.position("line", plan.lines.count());
  IntExpr step = update.position("step", plan.steps.count());
  std::vector<Indices> points =
      plan.lines.lanes(pointAt(node, {{plan.lines, line}, {plan.steps, step}}));
  std::vector<Expr> destinations;
  for (const Indices& point : points) destinations.push_back(reindex(node.operands[0], point));
  update.modify(destinations, [&](size_t lane, const Expr& old) {
    Expr live = lane == 0 ? boolLiteral(true) : isLive(node, points[lane], plan.lines.vectorAxis());
    return select(live, withAccumulator(reindex(node.operands[1], points[lane]), old), old);
  });
  update.returnNothing();

  shader.define("LINES", plan.lines.count());
  shader.define("STEPS", plan.steps.count());
  unsigned workgroup = shader.workgroupSize(64);
  return shader.finish("scatter", {"scatter.glsl"}, workgroup,
                       ceilDiv(plan.lines.count(), workgroup));
}

}  // namespace vkc
