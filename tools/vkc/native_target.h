// `--target native`.
#pragma once

#include "compiler/support/error.h"
#include "compiler/target/target.h"

namespace vkc {

/// This machine's GPU: the target file that `vkc device --json` prints.
Expected<Target> nativeTarget();

/// Each name is "native", a built-in target's, or a target file's.
Expected<std::vector<Target>> findTargets(llvm::ArrayRef<std::string> names);

}  // namespace vkc
