#include "compiler/codegen/families/shared/cooperative.h"

#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/dequantization.h"

namespace vkc {

const MatrixShape* matrixShapeFor(const KernelContext& context) {
  // Rounding the operands to halves is no loss only where the model is computed in halves anyway,
  // or they are bytes.
  if ((context.node.dtype != DType::F16 && !context.node.fitsHalves &&
       !multipliesBytes(context.node)) ||
      context.variant.subgroupSize == 0)
    return nullptr;
  const Node& node = context.node;
  if (context.target.quirks.failsOnDynamicMatrixLoops &&
      (!isStatic(node.inner) ||
       (node.visibleKeys && (node.visibleKeys->hasSymbols() || !isStatic(node.shape))))) {
    return nullptr;
  }
  const MatrixShape* best = nullptr;
  for (const MatrixShape& shape : context.variant.features.matrixShapes) {
    bool usable = shape.type == MatrixShape::Float16 && shape.k % 8 == 0 && shape.n % 8 == 0;
    if (usable && (!best || shape.m * shape.n * shape.k > best->m * best->n * best->k))
      best = &shape;
  }
  return best;
}

void useCooperativeMatrices(ShaderBuilder& shader, const MatrixShape& shape) {
  shader.useSubgroups();
  shader.requireExtension("GL_KHR_cooperative_matrix");
  shader.requireExtension("GL_KHR_memory_scope_semantics");
  shader.requireExtension("GL_EXT_shader_explicit_arithmetic_types_float16");
  shader.define("MATRIX_M", shape.m);
  shader.define("MATRIX_N", shape.n);
  shader.define("MATRIX_K", shape.k);
}

void returnOperandHalves(Accessor& accessor, const Node& node, unsigned operand,
                         const AxisGroup& group, const Indices& point, const IntExpr& pair) {
  std::vector<Expr> lanes;
  for (const IntExpr& vector : {pair * 2, pair * 2 + 1}) {
    Indices start = point;
    group.advance(start, vector);
    Expr exists = nonNegative(group.count() - 1 - vector);
    for (const Expr& lane : operandVector(node, operand, group, start)) {
      lanes.push_back(select(exists, lane, floatLiteral(0)));
    }
  }
  accessor.returnHalves(lanes);
}

}  // namespace vkc
