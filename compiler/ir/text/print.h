// The IR as text, which docs/ir.md describes and parse.h reads back.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "compiler/ir/core/module.h"

namespace vkc {

/// A constant of more than `maxElements` is printed as `...`, which cannot be read back.
void printModule(const Module& module, llvm::raw_ostream& out,
                 int64_t maxElements = std::numeric_limits<int64_t>::max());

/// What a computed node does, and the types and layouts that it reads and writes, with numbers for
/// names. Nodes of any model that are the same work have the same text. It needs their layouts, but
/// for those of constants.
std::string anonymousText(const Node& node);

}  // namespace vkc
