// Looking through Maps, for the passes that recognise a formula which spans several nodes.
#pragma once

#include <optional>

#include "compiler/ir/core/node.h"

namespace vkc {

/// If `expr` loads from a view, or a chain of them: the load from the tensor that is viewed.
Expr throughViews(Expr expr);

/// If `expr` loads from a Map, or a chain of them: the operation that gives its value.
Expr throughMaps(Expr expr);

/// `root` with the Maps that it reads written out, and theirs in turn, while it stays small.
Expr expandMaps(const Expr& root);

/// The value of `expr`, if it is a literal or loads from a Map of one.
std::optional<double> literalValue(const Expr& expr);

/// True if the two are the same but for views.
bool sameValue(const Expr& a, const Expr& b);

/// Whether `operand` of `node` depends on two axes only through their sum, as the input of a
/// convolution with no stride and no dilation does on a position and a tap.
bool slides(const Expr& operand, const Node& node, unsigned position, unsigned tap);

/// The bit of `Expr::axes` for each axis in [first, last).
inline uint64_t axisBits(unsigned first, unsigned last) {
  return (uint64_t{1} << last) - (uint64_t{1} << first);
}

}  // namespace vkc
