#include "compiler/codegen/families/shared/matmul.h"

#include "compiler/codegen/glsl/operands.h"

namespace vkc {

void defineMatmulResult(ShaderBuilder& shader, const MatmulPlan& plan) {
  Accessor store(shader, "store");
  IntExpr batch = store.position("batch", plan.batches.count());
  IntExpr row = store.position("row", plan.rows.count());
  IntExpr column = store.position("column", plan.columns.count());
  storeAccumulators(
      store, shader.node,
      pointAt(shader.node, {{plan.batches, batch}, {plan.rows, row}, {plan.columns, column}}));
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
