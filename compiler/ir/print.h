// The IR as text, which docs/ir.md describes and parse.h reads back.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "compiler/ir/module.h"

namespace vkc {

/// A constant of more than `maxElements` is printed as `...`, which cannot be read back.
void printModule(const Module& module, llvm::raw_ostream& out,
                 int64_t maxElements = std::numeric_limits<int64_t>::max());

/// Names a node for the user: 'add_3' (aten.add.Tensor in layer1.0, model.py:41).
std::string describe(const Node& node);

}  // namespace vkc
