// What the attention families share.
#pragma once

#include "compiler/codegen/family.h"
#include "compiler/codegen/glsl/accessor.h"
#include "compiler/codegen/plans/axis_group.h"

namespace vkc {

struct AttentionPlan {
  AxisGroup batches;
  /// What shares one set of keys and values: the queries, and the heads of a group.
  AxisGroup rows;
  AxisGroup keys;
  /// In vectors of four.
  AxisGroup keyWidth;
  AxisGroup valueWidth;
};

AttentionPlan planAttention(const Node& node);

/// Adds the parameters `batch` and `row`, and gives the point of that query's first key.
Indices rowOf(Accessor& accessor, const Node& node, const AttentionPlan& plan);

/// Defines `visibleKeys`, `store`, ROWS, COLUMNS and SCALE.
void defineAttention(ShaderBuilder& shader, const AttentionPlan& plan);

class AttentionFamily : public KernelFamily {
 public:
  bool applies(const Node& node, unsigned packedAxis) const override;
  std::optional<Access> access(const Node& node, unsigned packedAxis) const override;
  std::optional<unsigned> dotAxis(const Node& node) const override;
};

}  // namespace vkc
