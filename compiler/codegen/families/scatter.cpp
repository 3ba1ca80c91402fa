// Updates in place, in order along each of many independent lines: kernels/scatter.glsl.
#include "compiler/codegen/family.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

namespace {

struct ScatterPlan {
  /// Updates on different lines touch different vectors, so they run in parallel.
  AxisGroup lines;
  /// Applied in order within a line.
  AxisGroup steps;
  /// Updates are in order only because they may share a vector; another packing would avoid it.
  bool sharesVectors = false;
};

/// Whether `index` is `coordinate` plus something that is the same for the whole dispatch.
bool follows(const IntExpr& index, const IntExpr& coordinate) {
  IntExpr offset = index - coordinate;
  return offset.axes() == 0 && !offset.hasLookups();
}

/// Whether `index` is `coordinate` plus a fixed number of whole vectors.
bool keepsVectors(const IntExpr& index, const IntExpr& coordinate) {
  return (index - coordinate).constant().value_or(1) % 4 == 0;
}

ScatterPlan planScatter(const Node& node, unsigned packedAxis) {
  const Expr& destination = node.operands[0];
  Indices coordinates = coordinatesOf(node.iterationSpace());
  bool hasLanes = !node.shape.empty() && node.shape[packedAxis] != 1;
  std::vector<unsigned> inner = innerAxes(node);

  std::optional<unsigned> vectorAxis;
  for (unsigned axis : inner) {
    if (hasLanes && keepsVectors(destination->indices[packedAxis], coordinates[axis]) &&
        axisAlong(destination, axis) == packedAxis) {
      vectorAxis = axis;
    }
  }
  bool sharesVectors = hasLanes && !vectorAxis;
  std::vector<unsigned> parallel;
  std::vector<unsigned> serial;
  for (unsigned axis : inner) {
    bool separates = axis == vectorAxis || (node.unique && !sharesVectors);
    for (unsigned i = 0; i < node.rank(); ++i) {
      separates |= i != packedAxis && follows(destination->indices[i], coordinates[axis]);
    }
    (separates ? parallel : serial).push_back(axis);
  }
  const auto isKeptApart = [&](unsigned axis) {
    return node.unique || follows(destination->indices[packedAxis], coordinates[axis]);
  };
  return {groupOf(node, parallel, vectorAxis), groupOf(node, serial),
          sharesVectors && llvm::any_of(serial, isKeptApart)};
}

/// As many distinct updates as there are elements reach them all.
bool replacesEveryVector(const Node& node, const ScatterPlan& plan) {
  return node.unique && elementCount(node.inner) == elementCount(node.shape) &&
         !usesAccumulator(node.operands[1]) && plan.lines.width > 1 &&
         node.layout->storage == Storage::Buffer;
}

class Scatter : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned /*packedAxis*/) const override {
    return node.primitive == Primitive::Scatter;
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    const ScatterPlan plan = planScatter(node, packedAxis);
    Access access{pointsOf(node.inner) * (plan.sharesVectors ? 256 : 4)};
    std::vector<unsigned> axes;
    if (plan.lines.width > 1) axes.push_back(plan.lines.vectorAxis());
    access.add(node.operands[1], axes, pointsOf(node.inner));
    return access;
  }

  std::vector<Candidate> candidates(const KernelContext& context) const override {
    return {{concat("by ", context.workgroupSize(64))}};
  }

  bool ignoresBase(const Node& node) const override {
    return replacesEveryVector(node, planScatter(node, node.layout->packedAxis));
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    ScatterPlan plan = planScatter(node, node.layout->packedAxis);

    Accessor update(shader, "update");
    IntExpr line = update.position("line", plan.lines.count());
    IntExpr step = update.position("step", plan.steps.count());
    std::vector<Indices> points =
        plan.lines.lanes(pointAt(node, {{plan.lines, line}, {plan.steps, step}}));
    std::vector<Expr> destinations;
    for (const Indices& point : points) destinations.push_back(reindex(node.operands[0], point));
    const auto live = [&](size_t lane) {
      return lane == 0 ? boolLiteral(true) : isLive(node, points[lane], plan.lines.vectorAxis());
    };
    if (replacesEveryVector(node, plan)) {
      std::vector<Expr> values;
      for (size_t lane = 0; lane < points.size(); ++lane) {
        const Expr value = reindex(node.operands[1], points[lane]);
        values.push_back(select(live(lane), value, literal(value->type, 0)));
      }
      update.replace(destinations.front(), values);
    } else if (node.layout->storage == Storage::Dense) {
      // The app's memory is never read. A band of it replaces its elements, and no others.
      std::vector<Indices> elements;
      std::vector<Expr> values, lanes;
      for (size_t lane = 0; lane < points.size(); ++lane) {
        elements.push_back(destinations[lane]->indices);
        values.push_back(reindex(node.operands[1], points[lane]));
        lanes.push_back(live(lane));
      }
      update.store(elements, values, lanes);
    } else {
      update.modify(destinations, [&](size_t lane, const Expr& old) {
        return select(live(lane), withAccumulator(reindex(node.operands[1], points[lane]), old),
                      old);
      });
    }
    update.returnNothing();

    shader.define("LINES", plan.lines.count());
    shader.define("STEPS", plan.steps.count());
    const auto [workgroup] = numbersIn<1>(choice.configuration);
    return shader.finish("scatter", {"scatter.glsl"}, workgroup,
                         ceilDiv(plan.lines.count(), workgroup));
  }
};

}  // namespace

const KernelFamily& scatterFamily() {
  static const Scatter kFamily;
  return kFamily;
}

}  // namespace vkc
