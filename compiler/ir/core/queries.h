// Questions about how a node reads its inputs, which passes and kernels both ask.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/core/node.h"

namespace vkc {

/// Up to this many rows, a contraction is a matrix-vector product: it is bound by reading its other
/// operand once.
constexpr int64_t kMostVectorRows = 2;

/// Up to this many queries, an attention is a decoding step: it is bound by reading its keys.
constexpr int64_t kMostStepQueries = 8;

/// Where Node::fitsHalves is set, a kernel may add this many products in halves before it adds
/// their sum to a float.
constexpr int64_t kLongestHalfSum = 64;

/// The ids of the axes of `node.inner` that have more than one element.
std::vector<unsigned> innerAxes(const Node& node);

/// The axis of a load's source on which neighbours along `axis` are neighbours too, if any.
std::optional<unsigned> axisAlong(const Expr& load, unsigned axis);

bool readsOnlyConstants(const Expr& expr);

/// The load with the largest source, or null.
Expr largestLoad(ArrayRef<Expr> roots);

/// Whether the largest tensor that `expr` loads has been given a texture.
bool readsTexture(const Expr& expr);

/// The operations that computing `node` takes at its largest shape. A multiply-add is two.
uint64_t flopsOf(const Node& node);

}  // namespace vkc
