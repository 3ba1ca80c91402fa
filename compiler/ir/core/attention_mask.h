// An attention's mask, as passes and kernels see it.
#pragma once

#include "compiler/ir/core/node.h"

namespace vkc {

/// A Bool that is true where a score is the mask alone, as under `masked_fill`. It is an
/// attention's fifth operand, which is left out if it is always false.
Expr filledScoresOf(const Node& attention);
void setFilledScores(Node& attention, const Expr& filled);

/// Whether anything but `visibleKeys` changes a score.
bool hasMask(const Node& attention);

/// It tests the bits, since a driver may assume that no float is infinite.
Expr isMinusInfinity(const Expr& mask);

/// What a kernel adds for a key that is hidden, and the least that it adds for any other. They
/// must stay apart: a row of hidden keys gives zeros, and a row of lowest scores their mean.
constexpr double kHiddenScore = -3.4e38;
constexpr double kLeastVisibleScore = -3.0e38;

/// `mask`, with those two in place of minus infinity and of anything else that is below them.
Expr finiteMask(const Expr& mask);

}  // namespace vkc
