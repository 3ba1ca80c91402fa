// The generators of the kernels in kernels/, and the accessors that several of them need.
#pragma once

#include "compiler/codegen/accessor.h"
#include "compiler/codegen/kernel_choice.h"
#include "compiler/codegen/typical_size.h"
#include "compiler/ir/core/combiner.h"

namespace vkc {

// `enabled` is 1, or an expression of symbols that is 0 when the dispatch should do nothing.

ShaderSource generateMap(ShaderBuilder& shader);
ShaderSource generateReduce(ShaderBuilder& shader, const IntExpr& enabled = 1);
ShaderSource generateNormalize(ShaderBuilder& shader);
ShaderSource generateMatmul(ShaderBuilder& shader, const MatmulPlan& plan, const IntExpr& enabled);
ShaderSource generateAttention(ShaderBuilder& shader);
ShaderSource generateScan(ShaderBuilder& shader);
ShaderSource generateScatter(ShaderBuilder& shader);

// These two run on matrix units, and are absent if the variant or the node does not allow that.
std::optional<ShaderSource> generateCooperativeMatmul(ShaderBuilder& shader, const MatmulPlan& plan,
                                                      const IntExpr& enabled);
std::optional<ShaderSource> generateCooperativeAttention(ShaderBuilder& shader);

/// What a Reduce, a Contract or one sum of a Dots combines.
Expr reducedTerm(const Node& node, size_t sum = 0);

/// Defines VALUE and VALUE4 as the GLSL types of `type`, and COMBINE and IDENTITY for `combiner`.
void defineCombiner(ShaderBuilder& shader, Combiner combiner, ScalarType type);

/// Operand `operand` at the four lanes that `group` has from `point`. Past the end they are zero.
std::vector<Expr> operandVector(const Node& node, unsigned operand, const AxisGroup& group,
                                const Indices& point);

/// Applies the epilogue to the accumulators of the vector that starts at `point`, and stores it.
void storeResult(Accessor& accessor, const Node& node, const Indices& point,
                 llvm::function_ref<std::vector<Expr>(size_t, const Indices&)> accumulatorsOf);
/// The same, with the accumulators as a last parameter. It ends the function.
void storeAccumulators(Accessor& accessor, const Node& node, const Indices& point);

/// How the invocations of a workgroup share rows: `size` of them work on each.
struct Teams {
  unsigned size = 1;
  unsigned workgroupSize = 64;
  /// Members of a team are neighbours, which suits rows that are contiguous. Otherwise teams are.
  bool adjacent = true;
  double cost = 0;

  std::string name() const { return concat(size, " of ", workgroupSize); }
  unsigned perGroup() const { return workgroupSize / size; }
};

/// The most steps that a member keeps in registers from one pass to the next.
constexpr int64_t kMostKeptSteps = 8;

/// Forms the teams for `rows` rows of `steps` steps, and defines what team.glsl asks for. A member
/// goes over its steps `passes` times, and fetches them anew unless it keeps them all.
Teams formTeams(ShaderBuilder& shader, llvm::StringRef kernel, const IntExpr& rows,
                const IntExpr& steps, bool adjacent, int passes = 1);

/// `void store(int batch, int row, int column, vec4 sums)`, and the sizes of a matmul.
void defineMatmulResult(ShaderBuilder& shader, const MatmulPlan& plan);
/// A matmul's cost over the sizes that it is for. With few rows in another kernel's hands, the
/// large runs are what is left.
double matmulCost(const Node& node, const MatmulPlan& plan,
                  llvm::function_ref<double(TypicalSize)> cost);
/// What tuning knows a matmul by.
std::string describeMatmul(const Node& node, const MatmulPlan& plan);

/// The accessors and sizes that both attention kernels use.
void defineAttentionCommon(ShaderBuilder& shader, const AttentionPlan& plan);

/// The variant's fp16 shape, if the node is one that may be computed on it.
const MatrixShape* matrixShapeFor(const ShaderBuilder& shader);
/// Enables what cooperative.glsl needs.
void useCooperativeMatrices(ShaderBuilder& shader, const MatrixShape& shape);
/// Ends `accessor` with eight halves of an operand: vectors `2 * pair` and `2 * pair + 1` of
/// `group`.
void returnOperandHalves(Accessor& accessor, const Node& node, unsigned operand,
                         const AxisGroup& group, const Indices& point, const IntExpr& pair);

}  // namespace vkc
