// `--target native`.
#pragma once

#include "compiler/support/error.h"
#include "compiler/target/target.h"

namespace vkc {

/// This machine's GPU: the target file that `vkc device --json` prints.
Expected<Target> nativeTarget();

}  // namespace vkc
