#include "compiler/codegen/families/shared/attention.h"

#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/attention_mask.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {

AttentionPlan planAttention(const Node& node) {
  unsigned rank = node.rank();
  AttentionPlan plan{.keys = groupOf(node, rank),
                     .keyWidth = groupOf(node, {}, rank + 1),
                     .valueWidth = groupOf(node, {}, rank - 1)};
  if (node.withTotals) plan.valueWidth.axes.back().extent = node.shape.back() - 4;
  ArrayRef<Expr> keysAndValues = ArrayRef(node.operands).slice(1, 2);
  for (unsigned axis = 0; axis + 2 < rank; ++axis) {
    int64_t size = groupSize(node, keysAndValues, axis);
    plan.batches.axes.push_back({axis, floorDiv(node.shape[axis], size), size});
    plan.rows.axes.push_back({axis, size});
  }
  // The queries go first, so that the rows of a workgroup see about the same keys.
  plan.rows.axes.insert(plan.rows.axes.begin(), {rank - 2, node.shape[rank - 2]});
  return plan;
}

Indices rowOf(Accessor& accessor, const Node& node, const AttentionPlan& plan) {
  const IntExpr batch = accessor.position("batch", plan.batches.count());
  return pointAt(node,
                 {{plan.batches, batch}, {plan.rows, accessor.position("row", plan.rows.count())}});
}

void defineAttention(ShaderBuilder& shader, const AttentionPlan& plan) {
  const Node& node = shader.node;
  Accessor visible(shader, "visibleKeys");
  Indices point = rowOf(visible, node, plan);
  IntExpr keys = plan.keys.count();
  visible.returnScalar(
      indexValue(node.visibleKeys ? min(node.visibleKeys->at(point), keys) : keys));

  Accessor store(shader, "store");
  point = rowOf(store, node, plan);
  const AxisGroup columns = groupOf(node, {}, node.rank() - 1);
  columns.advance(point, store.position("column", columns.count()));
  storeAccumulators(store, node, point);

  shader.define("ROWS", plan.rows.count());
  shader.define("COLUMNS", plan.valueWidth.count());
  shader.define("WITH_TOTALS", int{node.withTotals});
  shader.defineText("SCALE", glslLiteral(ScalarType::Float, node.scale));
  shader.defineText("HIDDEN_SCORE", glslLiteral(ScalarType::Float, kHiddenScore));
  // Far above a hidden score, which so has no weight even in a row of nothing else.
  shader.defineText("FIRST_PEAK",
                    glslLiteral(ScalarType::Float, (kHiddenScore + kLeastVisibleScore) / 2));
}

bool AttentionFamily::applies(const Node& node, unsigned /*packedAxis*/) const {
  return node.primitive == Primitive::Attention;
}

std::optional<Access> AttentionFamily::access(const Node& node, unsigned packedAxis) const {
  const unsigned rank = node.rank();
  if (packedAxis + 1 != rank) return std::nullopt;
  const double scores = pointsOf(ArrayRef(node.shape).drop_back()) * pointsOf(node.inner[0]);
  Access access;
  access.add(node.operands[0], rank + 1, pointsOf(node.shape));
  access.add(node.operands[1], rank + 1, scores * pointsOf(node.inner[1]) / kTileReuse);
  access.add(node.operands[2], rank - 1, scores * pointsOf(node.shape.back()) / kTileReuse);
  for (const Expr& mask : ArrayRef(node.operands).drop_front(3)) access.add(mask, {}, scores);
  access.addResult(node, packedAxis);
  return access;
}

std::optional<unsigned> AttentionFamily::dotAxis(const Node& node) const {
  return planAttention(node).keyWidth.vectorAxis();
}

}  // namespace vkc
