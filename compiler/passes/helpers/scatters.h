// A scatter overwrites the tensor that it reads, so a chain of them is all one piece of memory.
#pragma once

#include "compiler/ir/core/node.h"

namespace vkc {

inline Node* baseOf(const Node& scatter) { return scatter.operands[0]->source; }

/// The first of a chain of scatters' tensors, which they all overwrite.
inline Node* chainStart(Node* node) {
  while (node->primitive == Primitive::Scatter) node = baseOf(*node);
  return node;
}

}  // namespace vkc
