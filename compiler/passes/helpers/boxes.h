// Rectangular parts of tensors: computing one, finding what that reads, and copying it about.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/core/node.h"

namespace vkc {

/// For each axis, inclusive bounds at the largest shape. A dynamic tensor may end before them.
using Box = std::vector<Range>;

Box wholeOf(const Node& node);
std::optional<Box> intersect(const Box& a, const Box& b);
/// The smallest that holds both.
Box unite(const Box& a, const Box& b);

/// The extents of the part of `shape` that lies in `box`.
Shape shapeIn(const Shape& shape, const Box& box);
/// A position in a tensor as one in its `box`, and the reverse.
Indices intoBox(Indices indices, const Box& box);
Indices outOfBox(Indices indices, const Box& box);

/// Whether the elements along `axis` can be computed apart from each other.
bool canCut(const Node& node, unsigned axis);
/// A node that computes `box` of `node` from the same inputs. It has no placement.
Node cut(const Node& node, const Box& box);
/// A box that holds all that `reader` needs of `source`; absent if that is nothing.
std::optional<Box> boxRead(const Node& reader, const Node& source);

/// The bytes that it takes in the layout that pads least, or in the app's memory if it is there.
uint64_t bytesOf(const Node& node);

}  // namespace vkc
