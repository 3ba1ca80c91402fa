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

}  // namespace vkc
