#include "compiler/codegen/families/shared/matmul.h"

#include "compiler/codegen/glsl/operands.h"

namespace vkc {

Indices resultPointOf(Accessor& accessor, const Node& node, const MatmulPlan& plan) {
  const IntExpr batch = accessor.position("batch", plan.batches.count());
  const IntExpr row = accessor.position("row", plan.rows.count());
  const IntExpr column = accessor.position("column", plan.columns.count());
  return pointAt(node, {{plan.batches, batch}, {plan.rows, row}, {plan.columns, column}});
}

void defineMatmulResult(ShaderBuilder& shader, const MatmulPlan& plan) {
  Accessor store(shader, "store");
  storeAccumulators(store, shader.node, resultPointOf(store, shader.node, plan));
  shader.define("ROWS", plan.rows.count());
  shader.define("COLUMNS", plan.columns.count());
}

bool MatmulFamily::applies(const Node& node, unsigned packedAxis) const {
  return isTiledProduct(node, packedAxis);
}

std::optional<Access> MatmulFamily::access(const Node& node, unsigned packedAxis) const {
  return tiledAccess(node, packedAxis);
}

std::vector<LayoutWish> MatmulFamily::wishes(const KernelContext& context,
                                             const KernelChoice& choice) const {
  std::vector<LayoutWish> wishes = KernelFamily::wishes(context, choice);
  wishForWeights(wishes, context, planOf(context.node), readsWeightsAlongDepth());
  return wishes;
}

std::optional<unsigned> MatmulFamily::dotAxis(const Node& node) const {
  return planOf(node).depth.vectorAxis();
}

}  // namespace vkc
