// What the families for matrix units share. kernels/cooperative.glsl is their GLSL.
#pragma once

#include "compiler/codegen/glsl/accessor.h"
#include "compiler/codegen/plans/axis_group.h"

namespace vkc {

/// The variant's fp16 shape, if the node is one that may be computed on it.
const MatrixShape* matrixShapeFor(const KernelContext& context);
double coresOf(const Target& target);
/// Enables what cooperative.glsl needs.
void useCooperativeMatrices(ShaderBuilder& shader, const MatrixShape& shape);
/// Ends `accessor` with eight halves of an operand: vectors `2 * pair` and `2 * pair + 1` of
/// `group`.
void returnOperandHalves(Accessor& accessor, const Node& node, unsigned operand,
                         const AxisGroup& group, const Indices& point, const IntExpr& pair);

}  // namespace vkc
