// Work spread over the processor's cores.
#pragma once

#include <cstddef>

#include "llvm/ADT/STLFunctionalExtras.h"

namespace vkc {

/// Calls `work` for each number below `count`, in no fixed order, and waits for all.
void parallelFor(size_t count, llvm::function_ref<void(size_t)> work);

}  // namespace vkc
