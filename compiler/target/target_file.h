// Targets as JSON: the built-in ones, and the files that `vkc device --json` writes.
#pragma once

#include <string>
#include <vector>

#include "compiler/support/error.h"
#include "compiler/target/target.h"

namespace vkc {

/// A key that is left out keeps its default, which for a preference, a cost or a quirk is that of
/// the vendor's built-in target. An error names the key.
Expected<Target> parseTarget(llvm::StringRef json);
std::string writeTarget(const Target& target);

/// Sorted by name.
const std::vector<Target>& builtinTargets();
/// The target of a bundle for which none was named: the portable limits, with a program for each
/// common subgroup size.
const Target& defaultTarget();
/// The built-in target of that name, or else the target in that file.
Expected<Target> loadTarget(llvm::StringRef nameOrPath);

}  // namespace vkc
