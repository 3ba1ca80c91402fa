#include "compiler/codegen/shader.h"

#include "compiler/codegen/kernels.h"

namespace vkc {
namespace {

uint64_t flopsOf(const Node& node) {
  auto count = [](ArrayRef<IntExpr> shape) {
    return static_cast<uint64_t>(elementCount(shape).max());
  };
  switch (node.primitive) {
    case Primitive::Contract:
    case Primitive::Dots:
      return node.operands.size() * count(node.shape) * count(node.inner);
    case Primitive::Attention:
      return 2 * count(ArrayRef(node.shape).drop_back()) * count(node.inner[0]) *
             (count(node.inner[1]) + count(node.shape.back()));
    case Primitive::Scatter:
      return count(node.inner);
    default:
      return count(node.shape) * count(node.inner);
  }
}

std::vector<ShaderSource> generateContraction(ShaderBuilder shader) {
  MatmulPlan plan = *planMatmul(shader.node, shader.node.layout->packedAxis);
  // 1 if this run has too many rows for the matrix-vector kernel, and 0 if not.
  IntExpr manyRows = min(max(plan.rows.count() - kMostVectorRows, 0), 1);
  if (!isBoundByWeights(shader.node, plan)) manyRows = 1;
  std::vector<ShaderSource> shaders;
  if (manyRows != 1) {
    ShaderBuilder fewRows = shader;
    shaders.push_back(generateReduce(fewRows, 1 - manyRows));
  }
  std::optional<ShaderSource> cooperative = generateCooperativeMatmul(shader, plan, manyRows);
  shaders.push_back(cooperative ? *cooperative : generateMatmul(shader, plan, manyRows));
  return shaders;
}

std::vector<ShaderSource> generate(ShaderBuilder shader) {
  switch (chooseKernel(shader.node, shader.node.layout->packedAxis)) {
    case Kernel::Map:
      return {generateMap(shader)};
    case Kernel::Reduce:
      return {generateReduce(shader)};
    case Kernel::Matmul:
      return generateContraction(shader);
    case Kernel::Normalize:
      return {generateNormalize(shader)};
    case Kernel::Attention:
      if (auto cooperative = generateCooperativeAttention(shader)) return {*cooperative};
      return {generateAttention(shader)};
    case Kernel::Scan:
      return {generateScan(shader)};
    case Kernel::Scatter:
      break;
  }
  return {generateScatter(shader)};
}

}  // namespace

std::vector<ShaderSource> generateShaders(const Node& node, const ShaderInterface& interface,
                                          const Target& target, const Variant& variant) {
  if (elementCount(node.shape) == 0) return {};
  std::vector<ShaderSource> shaders = generate({node, interface, target, variant});
  shaders.back().flops = flopsOf(node);
  return shaders;
}

}  // namespace vkc
