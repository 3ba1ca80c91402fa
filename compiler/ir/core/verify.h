// Checks the rules that the IR's headers state, on which every pass relies.
#pragma once

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"

namespace vkc {

/// The rules that concern one node and the types of those that it loads from.
Error verifyNode(const Node& node, ArrayRef<Symbol> symbols);

/// The error names the first broken rule, and where it is broken.
Error verifyModule(const Module& module);

}  // namespace vkc
