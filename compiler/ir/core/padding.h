// A packed axis is stored in whole vectors, and what lies past its end is zero.
#pragma once

#include "compiler/ir/core/node.h"
#include "compiler/ir/core/queries.h"

namespace vkc {

/// Whether `load`, past the `extent` of its user's `axis`, reads its source's own padding.
inline bool readsPadding(const Expr& load, unsigned axis, const IntExpr& extent) {
  const Node& source = *load->source;
  if (source.layout->storage == Storage::Dense || source.shape.empty()) return false;
  const unsigned packed = source.layout->packedAxis;
  return source.shape[packed] == extent &&
         load->indices[packed] == IntExpr::coordinate(axis, extent) &&
         axisAlong(load, axis) == packed;
}

}  // namespace vkc
