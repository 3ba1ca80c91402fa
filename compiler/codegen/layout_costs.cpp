#include "compiler/codegen/layout_costs.h"

#include <algorithm>
#include <cmath>

#include "compiler/codegen/kernel_choice.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// A register tile uses each element that it fetches about this many times.
constexpr double kTileReuse = 8;

/// Lanes computed for each lane that is wanted.
double paddingFactor(const Node& node, unsigned packedAxis) {
  if (node.shape.empty()) return 1;
  auto extent = static_cast<double>(std::max<int64_t>(node.shape[packedAxis].max(), 1));
  return std::ceil(extent / 4) * 4 / extent;
}

/// How many times a tile uses each element of an operand that `shared` does not vary.
double reuseAcross(const AxisGroup& shared) {
  double count = 1;
  for (const Axis& axis : shared.axes) count *= static_cast<double>(axis.extent.max());
  return std::clamp(count, 1.0, kTileReuse);
}

void addReads(std::vector<Read>& reads, const Expr& root, ArrayRef<unsigned> vectorAxes,
              double elements) {
  for (const Expr& load : loadsOf(root)) {
    Read read{.source = load->source, .elements = elements};
    for (unsigned axis : vectorAxes) {
      if (auto sourceAxis = axisAlong(load, axis)) read.vectorAxes.push_back(*sourceAxis);
    }
    // What is the same in every lane is fetched once for the four.
    auto varies = [&](unsigned axis) { return dependsOn(load, axis); };
    if (!vectorAxes.empty() && llvm::none_of(vectorAxes, varies)) read.elements /= 4;
    reads.push_back(std::move(read));
  }
}

}  // namespace

std::optional<double> computeCost(const Node& node, unsigned packedAxis, const Target& /*target*/) {
  double points = pointsOf(node.iterationSpace());
  if (node.sumsProducts()) {
    if (std::optional<MatmulPlan> plan = planMatmul(node, packedAxis)) {
      // Weights can be packed to suit the columns, and a bias is then one vector for a whole tile.
      bool constantColumns = readsOnlyConstants(node.operands[plan->right]);
      double fetches = (1 / reuseAcross(plan->rows) + 1 / reuseAcross(plan->columns)) / 2;
      return points * fetches * (paddingFactor(node, packedAxis) + (constantColumns ? 0 : 1));
    }
  }
  switch (chooseKernel(node, packedAxis)) {
    case Kernel::Attention:
      return packedAxis + 1 == node.rank() ? std::optional(0.0) : std::nullopt;
    case Kernel::Scatter:
      return pointsOf(node.inner) * (planScatter(node, packedAxis).sharesVectors ? 256 : 4);
    case Kernel::Map:
    case Kernel::Reduce:
      return node.inner.empty() ? 0 : points * paddingFactor(node, packedAxis);
    default:
      return 0;
  }
}

std::vector<Read> readsOf(const Node& node, unsigned packedAxis) {
  std::vector<Read> reads;
  double points = pointsOf(node.iterationSpace());
  unsigned rank = node.rank();
  std::vector<unsigned> ownAxes;
  if (rank != 0) ownAxes.push_back(packedAxis);

  switch (Kernel kernel = chooseKernel(node, packedAxis)) {
    case Kernel::Matmul: {
      MatmulPlan plan = *planMatmul(node, packedAxis);
      unsigned depth = plan.depth.vectorAxis();
      addReads(reads, node.operands[plan.left], depth, points / reuseAcross(plan.columns));
      addReads(reads, node.operands[plan.right], {depth, packedAxis},
               points / reuseAcross(plan.rows));
      break;
    }
    case Kernel::Attention: {
      double scores = pointsOf(ArrayRef(node.shape).drop_back()) * pointsOf(node.inner[0]);
      addReads(reads, node.operands[0], rank + 1, pointsOf(node.shape));
      addReads(reads, node.operands[1], rank + 1, scores * pointsOf(node.inner[1]) / kTileReuse);
      addReads(reads, node.operands[2], rank - 1,
               scores * pointsOf(node.shape.back()) / kTileReuse);
      addReads(reads, node.operands[3], {}, scores);
      break;
    }
    case Kernel::Scatter: {
      ScatterPlan plan = planScatter(node, packedAxis);
      std::vector<unsigned> axes;
      if (plan.lines.width > 1) axes.push_back(plan.lines.vectorAxis());
      addReads(reads, node.operands[1], axes, pointsOf(node.inner));
      break;
    }
    default: {
      std::vector<unsigned> axes = ownAxes;
      // The reduction kernel steps along whichever inner axis its operand is packed along.
      for (unsigned i = 0; kernel == Kernel::Reduce && i < node.inner.size(); ++i) {
        if (node.inner[i].max() >= 4) axes.push_back(rank + i);
      }
      for (const Expr& operand : node.operands) addReads(reads, operand, axes, points);
    }
  }
  addReads(reads, node.result, ownAxes, pointsOf(node.shape));
  return reads;
}

}  // namespace vkc
