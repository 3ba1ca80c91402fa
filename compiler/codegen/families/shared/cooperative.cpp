#include "compiler/codegen/families/shared/cooperative.h"

#include "compiler/codegen/glsl/operands.h"
#include "compiler/ir/core/dequantization.h"

namespace vkc {
namespace {

/// Whether `expr` only picks among stored halves and zeros.
bool isHalf(const Expr& expr) {
  if (expr->kind == ExprKind::Select) return isHalf(expr->operands[1]) && isHalf(expr->operands[2]);
  if (expr->kind == ExprKind::Literal) return expr->value == 0;
  return expr->source != nullptr && expr->source->dtype == DType::F16;
}

/// It is no loss where the model is computed in halves anyway, or the factors are halves or bytes.
bool mayRoundFactors(const Node& node) {
  return node.dtype == DType::F16 || node.fitsHalves || multipliesBytes(node) ||
         (node.primitive == Primitive::Contract && llvm::all_of(node.operands, isHalf));
}

}  // namespace

const MatrixShape* matrixShapeFor(const KernelContext& context) {
  const Node& node = context.node;
  if (!mayRoundFactors(node) || context.variant.subgroupSize == 0) return nullptr;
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

double coresOf(const Target& target) {
  return std::max(1.0, target.preferences.busyInvocations / target.costs.matrix.coreInvocations);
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
