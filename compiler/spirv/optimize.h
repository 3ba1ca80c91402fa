// Optimisation and validation, by SPIRV-Tools.
#pragma once

#include "compiler/spirv/binary.h"
#include "compiler/target/target.h"

namespace vkc::spirv {

/// Inlines every call, unrolls each `[[unroll]]` loop that has a literal count and holds no other
/// kind of loop, and turns private arrays with literal indices into values. It moves integer
/// arithmetic out of loops, and leaves the rest to the driver. Floating-point results do not
/// change, and the driver is forbidden the rearrangements that `quirks` says it would make.
Expected<Words> optimize(const Words& module, const Quirks& quirks, bool keepLines = false);

/// Checks the module against the rules of Vulkan 1.1.
Error validate(const Words& module);

/// `module`, declaring that it needs NaN, infinity and the sign of zero kept in 32-bit floats.
Words withNanPreserved(const Words& module);

}  // namespace vkc::spirv
