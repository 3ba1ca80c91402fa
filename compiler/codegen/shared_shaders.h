// One general shader for several that differ only in their sizes, under Preferences::fewPipelines.
#pragma once

#include "compiler/codegen/shader.h"

namespace vkc {

/// The GLSL for a size that may differ among the shaders that become one. It must stand where an
/// int that is known only at run time could.
std::string sharableSize(int64_t size);

/// Gives the same GLSL to each set of `shaders` whose texts are equal but for their sharable sizes,
/// and changes their workgroups so that the shader can tell them apart.
void shareShaders(ArrayRef<ShaderSource*> shaders);

}  // namespace vkc
