// What the families of tiled matrix products share.
#pragma once

#include "compiler/codegen/family.h"
#include "compiler/codegen/plans/matmul_plan.h"

namespace vkc {

/// Defines `void store(int batch, int row, int column, vec4 sums)`, ROWS and COLUMNS.
void defineMatmulResult(ShaderBuilder& shader, const MatmulPlan& plan);

class MatmulFamily : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned packedAxis) const override;
  std::optional<Access> access(const Node& node, unsigned packedAxis) const override;
  std::optional<unsigned> dotAxis(const Node& node) const override;

 protected:
  static MatmulPlan planOf(const Node& node) { return *planMatmul(node, node.layout->packedAxis); }
};

}  // namespace vkc
