// Loop-invariant code motion for addresses, which Mesa's compilers for phones do not do.
#pragma once

#include "compiler/spirv/binary.h"

namespace vkc::spirv {

/// Moves each operation on integers and bools to before the outermost loop in which its operands do
/// not change. `module` must be one function in SSA form.
Words withInvariantsHoisted(const Binary& module);

}  // namespace vkc::spirv
