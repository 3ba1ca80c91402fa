// What the kernels make of a layout: their side of tag_memory_meta's cost model.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/core/node.h"
#include "compiler/target/target.h"

namespace vkc {

/// The work of computing `node` packed along `packedAxis`, in bytes moved, apart from what
/// `readsOf` tells and the store itself. Absent if its kernel cannot write that layout.
std::optional<double> computeCost(const Node& node, unsigned packedAxis, const Target& target);

/// One load of a kernel.
struct Read {
  Node* source = nullptr;
  /// The axes of the source along which the kernel takes four neighbours at once. Packed along any
  /// other, the source costs four fetches in place of one. Empty if no packing helps.
  std::vector<unsigned> vectorAxes;
  /// How many elements the whole dispatch fetches.
  double elements = 0;
};

std::vector<Read> readsOf(const Node& node, unsigned packedAxis);

}  // namespace vkc
