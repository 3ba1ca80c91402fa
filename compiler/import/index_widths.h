// Keeps the arithmetic on sizes from wrapping in a shader.
#pragma once

#include "compiler/ir/core/module.h"

namespace vkc::lowering {

/// Shaders work out extents and indices in 32 bits. A sum or a product may wrap on the way, but
/// what is divided or compared must not, so this refuses the runs in which it would.
void requireNarrowIndices(Function& function);

}  // namespace vkc::lowering
