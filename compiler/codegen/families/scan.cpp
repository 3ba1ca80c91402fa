// Running sums, products and extremes, with a team for each row: kernels/scan.glsl.
#include "compiler/codegen/families/shared/lines.h"
#include "compiler/codegen/glsl/operands.h"

namespace vkc {

namespace {

class Scan : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned /*packedAxis*/) const override {
    return node.primitive == Primitive::Scan;
  }

  std::optional<Access> access(const Node& node, unsigned packedAxis) const override {
    return pointwiseAccess(node, packedAxis);
  }

  std::vector<Candidate> candidates(const KernelContext& context) const override {
    return lineWork(context.node, 1).candidates(context);
  }

  ShaderSource generate(ShaderBuilder& shader, const KernelChoice& choice) const override {
    defineLines(shader);
    defineCombiner(shader, shader.node.combiner, shader.node.accumulatorType());
    return lineWork(shader.node, 1).finish(shader, choice, "scan", "scan.glsl");
  }

  std::string versionOneKey(const KernelContext& context) const override {
    return lineWork(context.node, 1).versionOneKey("scan");
  }
};

}  // namespace

const KernelFamily& scanFamily() {
  static const Scan kFamily;
  return kFamily;
}

}  // namespace vkc
