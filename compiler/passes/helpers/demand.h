// Finds the runs in which each node is needed.
//
// A branch is just a choice, by a condition on the symbols, between the results of its two sides.
// What is read only on one side of such a choice need not run when the other is taken.
#pragma once

#include <vector>

#include "compiler/ir/core/module.h"

namespace vkc {

/// Whether `user` reads `source` only if some condition on the symbols holds.
bool readsOnOneSide(const Node& user, const Node& source);

/// For each id, an expression of symbols that is 1 in the runs that need the node, and else 0.
std::vector<IntExpr> findDemand(const Function& function);

}  // namespace vkc
