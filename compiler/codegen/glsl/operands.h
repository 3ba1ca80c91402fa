// The parts of accessors that kernels have in common: loading a node's operands, and storing it.
#pragma once

#include "compiler/codegen/glsl/accessor.h"
#include "compiler/codegen/plans/axis_group.h"

namespace vkc {

/// What a Reduce, a Contract or one sum of a Dots combines.
Expr reducedTerm(const Node& node, size_t sum = 0);

/// Defines VALUE and VALUE4 as the GLSL types of `type`, and COMBINE and IDENTITY for `combiner`.
void defineCombiner(ShaderBuilder& shader, Combiner combiner, ScalarType type);

/// Operand `operand` at the four lanes that `group` has from `point`. Past the end they are zero.
/// If `part` is given, it stands for the operand.
std::vector<Expr> operandVector(const Node& node, unsigned operand, const AxisGroup& group,
                                const Indices& point, const Expr& part = {});

/// Applies the epilogue to the accumulators of the vector that starts at `point`, and stores it if
/// it `exists`.
void storeResult(Accessor& accessor, const Node& node, const Indices& point,
                 llvm::function_ref<std::vector<Expr>(size_t lane)> accumulatorsOf,
                 const Expr& exists = boolLiteral(true));
/// The same, with the accumulators as a last parameter. It ends the function.
void storeAccumulators(Accessor& accessor, const Node& node, const Indices& point,
                       const Expr& exists = boolLiteral(true));
/// Defines TOTALS, the number of the node's accumulators, and `store(int row, totals[TOTALS])` for
/// the vectors of the result that `rows` counts.
void defineStoreOfTotals(ShaderBuilder& shader, const AxisGroup& rows);

}  // namespace vkc
