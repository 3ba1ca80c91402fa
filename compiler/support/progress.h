// How long work says where it has got to.
#pragma once

#include <cstdint>
#include <functional>

#include "llvm/ADT/StringRef.h"

namespace vkc {

/// `total` is 0 if it is not known. It may be called from several threads at once.
using Progress = std::function<void(llvm::StringRef step, uint64_t done, uint64_t total)>;

}  // namespace vkc
