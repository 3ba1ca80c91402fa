// An input or an output may be larger than a binding. Each dispatch then binds the part it reaches.
#pragma once

#include "compiler/ir/core/node.h"

namespace vkc {

/// A range of bytes that can be bound: its offset is a multiple of 256, and its size of 16.
struct DenseWindow {
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// The least that holds these elements of `dense`, whatever the symbols.
DenseWindow windowOf(const Node& dense, ArrayRef<Indices> elements);

/// The least that holds what `node` loads from `dense`, or as a scatter writes into it.
DenseWindow windowOf(const Node& dense, const Node& node);

}  // namespace vkc
