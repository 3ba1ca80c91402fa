// Elementwise work, views and gathers: kernels/map.glsl.
#include "compiler/codegen/families/shared/strips.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

constexpr int64_t kLongestStrip = 4;
/// The instructions for one vector, roughly, and the share that it adds to a strip of each kind.
constexpr double kVectorSlots = 40;
constexpr double kWideShare = 0.7;
constexpr double kPeriodicShare = 0.3;
/// The one configuration of a narrow output.
constexpr const char* kNarrow = "narrow";

/// The n such that the choices in `node.result` are the same for each aligned run of n along
/// `axis`, and so fold away in a strip of that length. It is 1 if they have no short period.
int64_t periodOf(const Node& node, unsigned axis) {
  const IntExpr coordinate = IntExpr::coordinate(axis, node.shape[axis]);
  int64_t period = 1;
  walk(node.result, [&](const Expr& expr) {
    if (expr->kind != ExprKind::NonNegative || expr->axes != uint64_t{1} << axis) return;
    if (node.shape[axis].isConstant() && node.shape[axis].max() <= kLongestStrip)
      period = node.shape[axis].max();
    for (const IntExpr::Term& term : expr->indices[0].terms()) {
      const Atom& atom = *term.factors[0];
      if (atom.kind == Atom::Mod && atom.a == coordinate && atom.b.isConstant())
        period = atom.b.offset();
    }
  });
  return period;
}

std::vector<Strips::Side> periodicSides(const Node& node, unsigned packedAxis) {
  std::vector<Strips::Side> sides;
  int64_t length = 1;
  for (unsigned axis = node.rank(); axis-- > 0;) {
    const int64_t period = axis == packedAxis ? 1 : periodOf(node, axis);
    if (period <= 1 || length * period > kLongestStrip) continue;
    sides.insert(sides.begin(), {period, axis});
    length *= period;
  }
  return sides;
}

/// The elements of a narrow output share words, so an invocation takes four that are neighbours in
/// memory, whichever rows they are in.
ShaderSource generateNarrow(ShaderBuilder& shader) {
  const Node& node = shader.node;
  const IntExpr elements = elementCount(node.shape);
  const IntExpr vectors = ceilDiv(elements, 4);
  Accessor compute(shader, "computeStrip");
  const IntExpr first = compute.position("strip", vectors) * 4;
  std::vector<Indices> points;
  std::vector<Expr> values;
  for (int64_t lane = 0; lane < std::min<int64_t>(elements.max(), 4); ++lane) {
    points.push_back(unflatten(first + lane, node.shape));
    const Expr exists = lane == 0 ? boolLiteral(true) : nonNegative(elements - 1 - first - lane);
    values.push_back(
        select(exists, reindex(node.result, points.back()), literal(node.result->type, 0)));
  }
  compute.store(points, std::move(values), {boolLiteral(true)});
  compute.returnNothing();
  shader.define("STRIPS", vectors);
  const unsigned size = shader.workgroupSize(128);
  return shader.finish(concat("map ", kNarrow), {"map.glsl"}, size, ceilDiv(vectors, size));
}

class Map : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned /*packedAxis*/) const override {
    return node.primitive == Primitive::Map;
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    return pointwiseAccess(node, packedAxis);
  }

  std::vector<Candidate> candidates(const KernelContext& context) const override {
    const Node& node = context.node;
    if (node.layout->narrow) return {{kNarrow}};
    std::vector<Candidate> candidates;
    const auto add = [&](const std::vector<Strips::Side>& sides, double share) {
      double more = 1;
      for (const Strips::Side& side : sides) more *= static_cast<double>(side.length);
      const Strips strips(context, sides);
      candidates.push_back({strips.name(), strips.cost(kVectorSlots * (1 + share * (more - 1)))});
    };
    add({}, 0);
    // Two vectors of halves are one access of 16 bytes.
    if (node.rank() > 0 && mod(node.shape[context.packedAxis()], 8) == 0 &&
        node.dtype == DType::F16)
      add({{2, context.packedAxis()}}, kWideShare);
    if (const auto sides = periodicSides(node, context.packedAxis()); !sides.empty())
      add(sides, kPeriodicShare);
    return candidates;
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    if (choice.configuration == kNarrow) return generateNarrow(shader);
    const Strips strips(shader, choice.configuration);
    Accessor compute(shader, "computeStrip");
    for (const auto& [point, exists] :
         strips.vectorsOf(compute.position("strip", strips.count()))) {
      storeResult(compute, shader.node, point, {}, exists);
    }
    compute.returnNothing();
    return strips.finish(shader, "map", "map.glsl");
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return concat("map ", context.node.shape, " ", nameOf(context.node.dtype));
  }
};

}  // namespace

const KernelFamily& mapFamily() {
  static const Map kFamily;
  return kFamily;
}

}  // namespace vkc
