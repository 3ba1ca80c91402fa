// Files that are written whole or not at all.
#pragma once

#include "compiler/support/error.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace vkc {

/// Has `write` fill a temporary file beside `path`, which takes the place of `path` only if all
/// goes well. A link is followed, and a device or a pipe is written to rather than replaced.
Error replaceFile(llvm::StringRef path, llvm::function_ref<Error(llvm::raw_pwrite_stream&)> write);

/// Catches a mistyped path before long work is spent on its contents.
Error checkWritable(llvm::StringRef path);

}  // namespace vkc
