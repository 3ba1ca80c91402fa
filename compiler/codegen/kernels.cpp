#include "compiler/codegen/kernels.h"

#include <cmath>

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
                                const Indices& point) {
  std::vector<Expr> lanes;
  Expr zero = floatLiteral(0);
  for (const Indices& lane : group.lanes(point)) {
    Expr value = reindex(node.operands[operand], lane);
    bool masked = ((node.maskOperands >> operand) & 1) != 0;
    lanes.push_back(masked ? select(isLive(node, lane, group.vectorAxis()), value, zero) : value);
  }
  lanes.resize(4, zero);
  return lanes;
}

void storeResult(Accessor& accessor, const Node& node, const Indices& point,
                 llvm::function_ref<std::vector<Expr>(size_t, const Indices&)> accumulatorsOf) {
  std::vector<Indices> points = resultVectors(node).lanes(point);
  std::vector<Expr> values;
  std::vector<Expr> live;
  for (Indices& lane : points) {
    Expr value = reindex(node.result, lane);
    if (node.primitive != Primitive::Map) {
      value = withAccumulator(value, accumulatorsOf(values.size(), lane));
    }
    live.push_back(values.empty() ? boolLiteral(true)
                                  : isLive(node, lane, node.layout->packedAxis));
    values.push_back(node.maskResult ? select(live.back(), value, literal(value->type, 0)) : value);
    lane.resize(node.rank());
  }
  accessor.store(points, std::move(values), live);
}

void storeAccumulators(Accessor& accessor, const Node& node, const Indices& point) {
  std::vector<Expr> lanes = accessor.vector("accumulators", node.accumulatorType());
  storeResult(accessor, node, point,
              [&](size_t lane, const Indices&) { return std::vector{lanes[lane]}; });
  accessor.returnNothing();
}

namespace {

/// In steps of one invocation: those of a row, times the rounds that it takes to run all rows.
double estimate(const Teams& teams, double rows, double steps, int passes, const Target& target) {
  double size = teams.size;
  double perMember = std::ceil(steps / size);
  double combining = 0.1 * std::log2(size) + (size > 32 ? 0.5 : 0) + (size > 256 ? 1 : 0);
  // Neighbours that do not read neighbouring memory waste most of what they fetch.
  double run = teams.adjacent ? std::min(size, steps) : teams.perGroup();
  double scattered = teams.adjacent && perMember == 1 ? 1 : std::max(1.0, 8 / run);
  double rounds = std::max(1.0, rows * size / target.preferences.busyInvocations);
  double fetches = perMember > kMostKeptSteps ? passes * perMember : perMember;
  return rounds * (fetches * scattered + combining);
}

}  // namespace

Teams formTeams(ShaderBuilder& shader, llvm::StringRef kernel, const IntExpr& rows,
                const IntExpr& steps, bool adjacent, int passes) {
  int64_t mostSteps = std::max<int64_t>(steps.max(), 1);
  if (mostSteps > 1 && (adjacent || rows.max() < shader.target.preferences.busyInvocations))
    shader.useSubgroups();

  std::vector<Teams> candidates;
  for (unsigned members = 1; members <= shader.workgroupSize(512) && members < 2 * mostSteps;
       members *= 2) {
    Teams teams{members, shader.workgroupSize(std::max(adjacent ? members : 8 * members, 64U)),
                adjacent};
    teams.cost = costOverSizes([&](TypicalSize size) {
      return estimate(teams, size(rows), size(steps), passes, shader.target);
    });
    candidates.push_back(teams);
  }
  Teams teams = shader.choose(
      concat(kernel, " ", rows.max(), "x", steps.max(), adjacent ? " along" : " across"),
      candidates);
  shader.define("ROWS", rows);
  shader.define("STEPS", steps);
  shader.define("TEAM_SIZE", teams.size);
  shader.define("TEAM_STRIDE", adjacent ? 1 : teams.perGroup());
  return teams;
}

}  // namespace vkc
