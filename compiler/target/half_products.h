// When a kernel multiplies in halves, which the passes that weigh its cost must foresee.
#pragma once

#include "compiler/ir/core/node.h"
#include "compiler/target/target.h"

namespace vkc {

/// Whether products in halves are safe for `node`, possible with `features`, and faster.
inline bool usesHalfProducts(const Node& node, const Target& target, const Features& features) {
  return node.fitsHalves && features.float16 && target.preferences.halfProducts;
}

}  // namespace vkc
