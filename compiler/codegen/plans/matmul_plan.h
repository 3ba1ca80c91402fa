// A contraction seen as a matrix product, and what the families that compute one share.
#pragma once

#include "compiler/codegen/plans/access.h"
#include "compiler/codegen/plans/axis_group.h"
#include "compiler/codegen/plans/context.h"
#include "compiler/ir/integers/typical_size.h"

namespace vkc {

/// A contraction as batches of (rows x depth) times (depth x columns).
struct MatmulPlan {
  /// The operands that vary with the rows and with the columns.
  unsigned left = 0;
  unsigned right = 1;
  AxisGroup batches;
  AxisGroup rows;
  /// Both in vectors of four. The columns' vectors are the result's.
  AxisGroup columns;
  AxisGroup depth;
};

/// The last inner axis (a convolution's channels), unless it is so short that another pads less.
/// There must be one of more than one element.
unsigned depthVectorAxis(const Node& node);

/// Absent if both operands vary within one vector of the result.
std::optional<MatmulPlan> planMatmul(const Node& node, unsigned packedAxis);

/// Whether `node` is a Contract with rows enough for a tile to reuse what it fetches.
bool isTiledProduct(const Node& node, unsigned packedAxis);

/// 1, unless a tiled product gets a matrix-vector kernel too: then 0 in the runs with few rows.
IntExpr hasManyRows(const Node& node, const Target& target);

Access tiledAccess(const Node& node, unsigned packedAxis);
/// pointwiseAccess, with the work of a matrix product if the node is one.
Access untiledAccess(const Node& node, unsigned packedAxis, ArrayRef<unsigned> innerAxes = {});

/// Wishes for the constants of the right operands: vectors along the depth if `alongDepth`, and
/// otherwise along the columns, in blocks that eight neighbours fetch together. They outweigh those
/// of any other kind of kernel.
void wishForWeights(std::vector<LayoutWish>& wishes, const KernelContext& context,
                    const MatmulPlan& plan, bool alongDepth);

/// A tiled product's cost over the sizes that it is for. With few rows in another kernel's hands,
/// the large runs are what is left.
double matmulCost(const KernelContext& context, const MatmulPlan& plan,
                  llvm::function_ref<double(TypicalSize)> cost);

/// Its sizes and the types of its operands.
std::string describeMatmul(const Node& node, const MatmulPlan& plan);

}  // namespace vkc
