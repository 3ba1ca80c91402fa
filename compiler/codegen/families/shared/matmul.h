// What the families of tiled matrix products share.
#pragma once

#include "compiler/codegen/family.h"
#include "compiler/codegen/glsl/accessor.h"
#include "compiler/codegen/plans/matmul_plan.h"

namespace vkc {

/// Adds the parameters `batch`, `row` and `column`, and gives the point at which that vector
/// starts.
Indices resultPointOf(Accessor& accessor, const Node& node, const MatmulPlan& plan);

/// Defines `void store(int batch, int row, int column, vec4 sums)`, ROWS and COLUMNS.
void defineMatmulResult(ShaderBuilder& shader, const MatmulPlan& plan);

class MatmulFamily : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned packedAxis) const override;
  std::optional<Access> access(const Node& node, unsigned packedAxis) const override;
  std::vector<LayoutWish> wishes(const KernelContext& context,
                                 const KernelChoice& choice) const override;
  std::optional<unsigned> dotAxis(const Node& node) const override;

 protected:
  /// Or else a vector of weights holds four columns.
  virtual bool readsWeightsAlongDepth() const { return true; }
  static MatmulPlan planOf(const Node& node) { return *planMatmul(node, node.layout->packedAxis); }
};

}  // namespace vkc
