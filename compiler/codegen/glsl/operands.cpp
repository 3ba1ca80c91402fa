#include "compiler/codegen/glsl/operands.h"

#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {

Expr reducedTerm(const Node& node, size_t sum) {
  return node.sumsProducts() ? node.operands[2 * sum] * node.operands[2 * sum + 1]
                             : node.operands[0];
}

void defineCombiner(ShaderBuilder& shader, Combiner combiner, ScalarType type) {
  shader.defineText("VALUE", glslType(type));
  shader.defineText("VALUE4", glslVectorType(type));
  shader.defineText("COMBINE", concat("op_", infoOf(operatorOf(combiner)).name));
  shader.defineText("IDENTITY", glslLiteral(type, identityOf(combiner, type)->value));
}

std::vector<Expr> operandVector(const Node& node, unsigned operand, const AxisGroup& group,
                                const Indices& point, const Expr& part) {
  std::vector<Expr> lanes;
  Expr zero = floatLiteral(0);
  for (const Indices& lane : group.lanes(point)) {
    Expr value = reindex(part ? part : node.operands[operand], lane);
    bool masked = ((node.maskOperands >> operand) & 1) != 0;
    lanes.push_back(masked ? select(isLive(node, lane, group.vectorAxis()), value, zero) : value);
  }
  lanes.resize(4, zero);
  return lanes;
}

void storeResult(Accessor& accessor, const Node& node, const Indices& point,
                 llvm::function_ref<std::vector<Expr>(size_t lane)> accumulatorsOf,
                 const Expr& exists) {
  std::vector<Indices> points = resultVectors(node).lanes(point);
  std::vector<Expr> values;
  std::vector<Expr> live;
  for (Indices& lane : points) {
    Expr value = reindex(node.result, lane);
    if (node.primitive != Primitive::Map) {
      value = withAccumulator(value, accumulatorsOf(values.size()));
    }
    live.push_back(values.empty() ? boolLiteral(true)
                                  : isLive(node, lane, node.layout->packedAxis));
    values.push_back(node.maskResult ? select(live.back(), value, literal(value->type, 0)) : value);
    lane.resize(node.rank());
  }
  for (Expr& lane : live) lane = apply(ExprKind::And, {exists, lane});
  accessor.store(points, std::move(values), live);
}

void storeAccumulators(Accessor& accessor, const Node& node, const Indices& point,
                       const Expr& exists) {
  std::vector<Expr> lanes = accessor.vector("accumulators", node.accumulatorType());
  storeResult(
      accessor, node, point, [&](size_t lane) { return std::vector{lanes[lane]}; }, exists);
  accessor.returnNothing();
}

void defineStoreOfTotals(ShaderBuilder& shader, const AxisGroup& rows) {
  const Node& node = shader.node;
  Accessor store(shader, "store");
  const Indices point = pointAt(node, {{rows, store.position("row", rows.count())}});
  const std::vector<Expr> totals =
      store.vectors("totals", node.accumulatorType(), node.accumulatorCount());
  storeResult(store, node, point, [&](size_t lane) {
    std::vector<Expr> accumulators;
    for (size_t at = lane; at < totals.size(); at += 4) accumulators.push_back(totals[at]);
    return accumulators;
  });
  store.returnNothing();
  shader.define("TOTALS", node.accumulatorCount());
}

}  // namespace vkc
