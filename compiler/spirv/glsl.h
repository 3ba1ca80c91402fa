// GLSL to SPIR-V, by glslang.
#pragma once

#include <string>

#include "compiler/spirv/binary.h"
#include "compiler/target/target.h"

namespace vkc::spirv {

/// A compute shader for Vulkan 1.1, unoptimised. An error quotes the offending lines.
Expected<Words> compileGlsl(llvm::StringRef glsl, bool withLines = false);

/// Line `line` of `glsl`, counted from 1, with its number and its neighbours.
std::string quoteLine(llvm::StringRef glsl, unsigned line);

/// `features`, less those for which the glslang of this build has no extension.
Features compilableFeatures(Features features);

}  // namespace vkc::spirv
