// The parts of the source model that a user names, as in --keep-fp32.
#pragma once

#include <string>
#include <vector>

#include "compiler/passes/passes.h"

namespace vkc {

/// `options`, with each name or pattern in `keepFp32` replaced by the paths of the submodules and
/// states that it matches. It warns of one that matches nothing.
PassOptions withSubmodulesResolved(const Module& module, PassOptions options);

/// True if `path`, of a submodule or a state, is one of `submodules` or lies inside one.
bool liesIn(llvm::StringRef path, ArrayRef<std::string> submodules);

}  // namespace vkc
