// Lines of integers that fit in shared memory, with a team for each: kernels/sort.glsl. The pass
// expand_sorts makes every sort of these.
#include <bit>
#include <cmath>

#include "compiler/codegen/family.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

constexpr unsigned kSmallestWorkgroup = 64;
constexpr unsigned kLargestWorkgroup = 1024;
/// A key and its position.
constexpr int64_t kItemBytes = 8;

/// Along any other axis but the sorted one, the result repeats one sort.
std::vector<unsigned> lineAxes(const Node& node) {
  std::vector<unsigned> axes;
  for (unsigned axis = 0; axis < node.rank(); ++axis) {
    if (axis != node.axes[0] && dependsOn(node.operands[0], axis)) axes.push_back(axis);
  }
  return axes;
}

int64_t pairsOf(const Node& node) {
  const auto length = static_cast<uint64_t>(node.shape[node.axes[0]].max());
  return std::max<int64_t>(static_cast<int64_t>(std::bit_ceil(length)) / 2, 1);
}

class Sort : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned /*packedAxis*/) const override {
    return node.primitive == Primitive::Sort && node.operands[0]->type == ScalarType::Int &&
           !node.descending;
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    if (llvm::is_contained(lineAxes(node), packedAxis)) return std::nullopt;
    Access access{pointsOf(node.shape) * paddingFactor(node, packedAxis)};
    access.add(node.operands[0], {}, pointsOf(node.shape));
    access.addResult(node, packedAxis);
    return access;
  }

  /// The wider a team, the sooner it is done, until there are lines enough to fill the GPU.
  std::vector<Candidate> candidates(const KernelContext& context) const override {
    const Node& node = context.node;
    const int64_t length = node.shape[node.axes[0]].max();
    const double lines = pointsOf(groupOf(node, lineAxes(node)).count());
    const double wanted = context.target.preferences.busyInvocations / lines;
    std::vector<Candidate> candidates;
    for (int64_t size = context.workgroupSize(kSmallestWorkgroup);
         size <= context.workgroupSize(kLargestWorkgroup); size *= 2) {
      const int64_t team = std::min(size, pairsOf(node));
      if (size / team * length * kItemBytes > context.target.limits.sharedMemoryBytes) continue;
      const double cost = std::abs(std::log2(wanted / static_cast<double>(team)));
      candidates.push_back({concat(team, " of ", size), cost});
      if (team == pairsOf(node)) break;
    }
    return candidates;
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const unsigned axis = node.axes[0];
    const IntExpr& length = node.shape[axis];
    const AxisGroup lines = groupOf(node, lineAxes(node));
    const AxisGroup vectors = resultVectors(node, lineAxes(node));

    Accessor key(shader, "loadKey");
    Indices point = pointAt(node, {{lines, key.position("line", lines.count())}});
    point[axis] = key.position("at", length);
    key.returnScalar(reindex(node.operands[0], point));

    Accessor place(shader, "placeOf");
    point = pointAt(node, {{vectors, place.position("vector", vectors.count())}});
    place.returnScalar(indexValue(point[axis]));

    Accessor store(shader, "store");
    const IntExpr line = store.position("line", lines.count());
    storeAccumulators(
        store, node,
        pointAt(node, {{lines, line}, {vectors, store.position("vector", vectors.count())}}));

    const auto [team, workgroup] = numbersIn<2>(choice.configuration);
    shader.define("LINES", lines.count());
    shader.define("VECTORS", vectors.count());
    shader.define("LENGTH", length);
    shader.define("MOST_LENGTH", length.max());
    shader.define("PAIRS", pairsOf(node));
    shader.define("ALONG_LANES", int{shader.packedAxis() == axis});
    shader.define("TEAM_SIZE", team);
    shader.define("TEAM_STRIDE", 1);
    return shader.finish("sort " + choice.configuration, {"team.glsl", "sort.glsl"}, workgroup,
                         ceilDiv(lines.count(), workgroup / team));
  }
};

}  // namespace

const KernelFamily& sortFamily() {
  static const Sort kFamily;
  return kFamily;
}

}  // namespace vkc
