// Which instructions some invocations of a workgroup may reach while others do not.
#pragma once

#include <vector>

#include "compiler/spirv/binary.h"

namespace vkc::spirv {

/// A flag for each instruction of a module whose calls are all inlined. Control flow is taken to be
/// uniform only if it depends on nothing but constants, uniforms, workgroup IDs, and loads of
/// read-only memory at such addresses.
std::vector<bool> findDivergentInstructions(const Binary& module);

}  // namespace vkc::spirv
