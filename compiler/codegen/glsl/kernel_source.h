// The GLSL of kernels/, as it was when the compiler was built.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace vkc {

/// The text of a file such as "matmul.glsl", which must exist.
llvm::StringRef kernelSource(llvm::StringRef fileName);

}  // namespace vkc
