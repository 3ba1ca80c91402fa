// Softmax and the norms, with a team for each row: kernels/normalize.glsl.
#include "compiler/codegen/families/shared/lines.h"
#include "compiler/codegen/plans/axis_group.h"

namespace vkc {

namespace {

TeamWork workOf(const Node& node) {
  return lineWork(node, node.normalizer == Normalizer::RootMeanSquare ? 2 : 3);
}

class Normalize : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned /*packedAxis*/) const override {
    return node.primitive == Primitive::Normalize;
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    return pointwiseAccess(node, packedAxis);
  }

  std::vector<Candidate> candidates(const KernelContext& context) const override {
    return workOf(context.node).candidates(context);
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    const Node& node = shader.node;
    const TeamWork work = workOf(node);
    defineLines(shader);
    const int64_t perMember = ceilDiv(work.steps, teamSizeOf(choice)).max();
    shader.define("KEPT_VECTORS", perMember <= kMostKeptSteps ? perMember : 0);
    shader.define("ROW_LENGTH", groupOf(node, node.axes).count());
    shader.define(nameOf(node.normalizer).upper(), 1);
    shader.defineText("EPSILON", glslLiteral(ScalarType::Float, node.epsilon));
    return work.finish(shader, choice, nameOf(node.normalizer), "normalize.glsl");
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return workOf(context.node).versionOneKey(nameOf(context.node.normalizer));
  }
};

}  // namespace

const KernelFamily& normalizeFamily() {
  static const Normalize kFamily;
  return kFamily;
}

}  // namespace vkc
