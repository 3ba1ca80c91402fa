// The greedy choice of non-maximum suppression, in one workgroup: kernels/choose.glsl.
#include "compiler/codegen/family.h"
#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// The candidates that are settled together, one for each bit of a word.
constexpr unsigned kTurn = 32;

class Choose : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned /*packedAxis*/) const override {
    return node.primitive == Primitive::Choose;
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    Access access;
    access.add(node.operands[0], {}, pointsOf(node.shape) * pointsOf(node.inner[0]));
    access.addResult(node, packedAxis);
    return access;
  }

  std::vector<Candidate> candidates(const KernelContext& context) const override {
    std::vector<Candidate> candidates;
    for (unsigned size = std::max(context.workgroupSize(1024), kTurn); size >= kTurn; size /= 2)
      candidates.push_back({concat("by ", size), 1.0 / size});
    return candidates;
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    Accessor excludes(shader, "excludes");
    const IntExpr candidate = excludes.position("candidate", node.inner[0]);
    const IntExpr other = excludes.position("other", node.inner[1]);
    excludes.returnScalar(reindex(node.operands[0], {0, candidate, other}));

    Accessor store(shader, "store");
    const AxisGroup vectors = resultVectors(node);
    storeAccumulators(store, node,
                      pointAt(node, {{vectors, store.position("vector", vectors.count())}}));

    shader.requireExtension("GL_KHR_memory_scope_semantics");
    shader.define("CANDIDATES", node.inner[0]);
    shader.define("MOST_TURNS", std::max<int64_t>(ceilDiv(node.inner[0], kTurn).max(), 1));
    shader.define("PLACES", node.shape[0]);
    const auto [workgroup] = numbersIn<1>(choice.configuration);
    return shader.finish("choose", {"choose.glsl"}, workgroup, 1);
  }
};

}  // namespace

const KernelFamily& chooseFamily() {
  static const Choose kFamily;
  return kFamily;
}

}  // namespace vkc
