#include "compiler/codegen/integer_product.h"
#include "compiler/codegen/kernels.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// The steps of a row. Where the largest input is packed along an inner axis, a step takes 16 bytes
/// of it, or one vector if the rows are not aligned for more.
AxisGroup stepsOf(const Node& node) {
  std::vector<unsigned> inner = innerAxes(node);
  Expr load = largestLoad(node.operands);
  for (unsigned axis : inner) {
    if (!load || !loadsVectorsAlong(load, axis)) continue;
    unsigned width = 128 / bitWidth(Geometry(*load->source).storedType());
    while (width > 4 && mod(node.inner[axis - node.rank()], width) != 0) width /= 2;
    return groupOf(node, inner, axis, width);
  }
  return groupOf(node, inner);
}

void collectFactors(const Expr& expr, std::vector<Expr>& factors) {
  if (expr->kind != ExprKind::Mul) return factors.push_back(expr);
  for (const Expr& operand : expr->operands) collectFactors(operand, factors);
}

/// `varying` combined over the lanes of one step, and then multiplied by `common`.
struct StepTerm {
  Expr varying;
  Expr common;
};

/// Takes the constants that a whole step shares, such as a group's scale, out of a dot product.
StepTerm factorStep(const Node& node, size_t sum, const AxisGroup& steps) {
  Expr term = reducedTerm(node, sum);
  StepTerm split{term, literal(term->type, 1)};
  if (!node.sumsProducts() || steps.width == 1) return split;

  std::vector<Expr> factors;
  collectFactors(node.operands[2 * sum + 1], factors);
  split.varying = split.common;
  for (const Expr& factor : factors) {
    bool shared = readsOnlyConstants(factor) && isSameInEveryLane(node, factor, steps);
    Expr& side = shared ? split.common : split.varying;
    side = side * factor;
  }
  split.varying = node.operands[2 * sum] * split.varying;
  return split;
}

/// For each of a row's four lanes, the combination of `term` over one step.
std::vector<Expr> combineStep(const Node& node, const AxisGroup& steps, const Indices& start,
                              Combiner combiner, const Expr& common,
                              llvm::function_ref<Expr(size_t, const Indices&)> term) {
  std::vector<Expr> lanes;
  for (const Indices& lane : resultVectors(node).lanes(start)) {
    std::vector<Expr> terms;
    for (const Indices& point : steps.lanes(lane)) {
      Expr value = term(lanes.size(), point);
      Expr live = terms.empty() ? boolLiteral(true) : isLive(node, point, steps.vectorAxis());
      terms.push_back(select(live, value, identityOf(combiner, value->type)));
    }
    lanes.push_back(combineAll(combiner, terms) * reindex(common, lane));
  }
  lanes.resize(4, literal(common->type, 0));
  return lanes;
}

/// Four lanes for each of the node's accumulators.
std::vector<Expr> combineEachSum(const Node& node, const AxisGroup& steps, const Indices& start) {
  std::vector<Expr> lanes;
  for (size_t sum = 0; sum < node.accumulatorCount(); ++sum) {
    const StepTerm term = factorStep(node, sum, steps);
    auto varying = [&](size_t, const Indices& point) { return reindex(term.varying, point); };
    llvm::append_range(lanes, combineStep(node, steps, start, node.combiner, term.common, varying));
  }
  return lanes;
}

std::vector<Expr> multiplyIntegerStep(Accessor& accessor, const Node& node,
                                      const IntegerProduct& product, const Indices& start) {
  std::vector<Expr> lanes;
  for (const Indices& lane : resultVectors(node).lanes(start)) {
    const IntegerProduct::Block first = product.load(accessor, 0, lane);
    lanes.push_back(IntegerProduct::multiply(accessor, first, product.load(accessor, 1, lane)));
  }
  lanes.resize(4, floatLiteral(0));
  return lanes;
}

void defineStore(ShaderBuilder& shader, const AxisGroup& rows) {
  const Node& node = shader.node;
  Accessor store(shader, "store");
  const Indices point = pointAt(node, {{rows, store.position("row", rows.count())}});
  const std::vector<Expr> totals =
      store.vectors("totals", node.accumulatorType(), node.accumulatorCount());
  storeResult(store, node, point, [&](size_t lane, const Indices&) {
    std::vector<Expr> accumulators;
    for (size_t at = lane; at < totals.size(); at += 4) accumulators.push_back(totals[at]);
    return accumulators;
  });
  store.returnNothing();
}

std::string nameKernel(const Node& node, bool onIntegers) {
  if (onIntegers) return "integer dot";
  if (node.primitive == Primitive::Dots) return concat(node.accumulatorCount(), " dots");
  return node.primitive == Primitive::Contract ? "dot" : nameOf(node.combiner).str();
}

}  // namespace

ShaderSource generateReduce(ShaderBuilder& shader, const IntExpr& enabled) {
  const Node& node = shader.node;
  AxisGroup rows = resultVectors(node);
  const std::optional<IntegerProduct> integers = IntegerProduct::match(shader);
  AxisGroup steps = integers ? integers->blocks() : stepsOf(node);
  const ScalarType type = node.operands[0]->type;
  auto startOf = [&](Accessor& accessor) {
    IntExpr row = accessor.position("row", rows.count());
    return pointAt(node, {{rows, row}, {steps, accessor.position("step", steps.count())}});
  };

  Accessor partial(shader, "combineStep");
  const Indices first = startOf(partial);
  partial.returnVectors(integers ? multiplyIntegerStep(partial, node, *integers, first)
                                 : combineEachSum(node, steps, first));

  if (findsPosition(node.combiner)) {
    Accessor match(shader, "firstMatch");
    Indices start = startOf(match);
    std::vector<Expr> best = match.vector("best", type);
    match.returnVector(combineStep(
        node, steps, start, Combiner::Min, intLiteral(1), [&](size_t lane, const Indices& point) {
          Expr value = reindex(node.operands[0], point);
          Expr found = apply(ExprKind::Eq, {value, best[lane]});
          if (type == ScalarType::Float) {
            found = apply(ExprKind::Or, {found, apply(ExprKind::IsNan, {value})});
          }
          IntExpr position = flatten(ArrayRef(point).drop_front(node.rank()), node.inner);
          return select(found, indexValue(position), intLiteral(INT32_MAX));
        }));
  }

  defineStore(shader, rows);
  defineCombiner(shader, node.combiner, type);
  shader.define("FINDS_POSITION", findsPosition(node.combiner) ? 1 : 0);
  shader.define("TOTALS", node.accumulatorCount());
  const std::string kernel = nameKernel(node, integers.has_value());
  IntExpr rowCount = rows.count();
  if (enabled != 1) {
    // This dispatch runs only for few rows, so it is sized for those.
    MatmulPlan plan = *planMatmul(node, node.layout->packedAxis);
    rowCount = min(rowCount, plan.batches.count() * plan.columns.count() * kMostVectorRows);
  }
  Teams teams =
      formTeams(shader, concat(kernel, steps.width), rowCount, steps.count(), steps.width > 1);
  return shader.finish(concat(kernel, " ", teams.name()), {"team.glsl", "reduce.glsl"},
                       teams.workgroupSize, ceilDiv(rowCount, teams.perGroup()) * enabled);
}

}  // namespace vkc
