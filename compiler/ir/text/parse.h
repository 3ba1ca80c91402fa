// Reads the IR's text form, which docs/ir.md describes.
#pragma once

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"

namespace vkc {

/// The module has passed the verifier. An error starts with `fileName`, a line and a column.
Expected<Module> parseModule(llvm::StringRef text, llvm::StringRef fileName = "text");

}  // namespace vkc
