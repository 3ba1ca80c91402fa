// What a kernel makes of a layout: its side of tag_memory_meta's cost model.
#pragma once

#include <vector>

#include "compiler/ir/core/node.h"

namespace vkc {

/// A register tile uses each element that it fetches about this many times.
constexpr double kTileReuse = 8;

/// One load of a kernel.
struct Read {
  Node* source = nullptr;
  /// The axes of the source along which the kernel takes four neighbours at once. Packed along any
  /// other, the source costs four fetches in place of one. Empty if no packing helps.
  std::vector<unsigned> vectorAxes;
  /// How many elements the whole dispatch fetches.
  double elements = 0;
};

struct Access {
  /// The work of computing the node, in bytes moved, apart from `reads` and the store itself.
  double work = 0;
  std::vector<Read> reads;

  /// Adds the loads of `root`, which the kernel evaluates `elements` times, in vectors along any of
  /// the node's `vectorAxes`.
  void add(const Expr& root, ArrayRef<unsigned> vectorAxes, double elements);
  /// Adds the loads of the epilogue.
  void addResult(const Node& node, unsigned packedAxis);
};

/// For a kernel that evaluates each operand once at each point, in vectors along the packed axis or
/// one of `innerAxes`.
Access pointwiseAccess(const Node& node, unsigned packedAxis, ArrayRef<unsigned> innerAxes = {});

/// Lanes computed for each lane that is wanted.
double paddingFactor(const Node& node, unsigned packedAxis);

/// Adds `reader`'s wish for `source`, if that is a constant and it has no stronger wish for it.
void addWish(std::vector<LayoutWish>& wishes, const Node& reader, const Node& source, Layout layout,
             double priority);

}  // namespace vkc
