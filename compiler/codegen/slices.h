// A node with more arithmetic than one submission may hold runs as several dispatches of the same
// shader. Each is a slice of its workgroups, and writes its part of the result in place.
#pragma once

#include "compiler/codegen/shader.h"

namespace vkc {

/// The workgroups in each slice of `flops` that `groups` workgroups share; 0 if it needs no slices.
int64_t groupsInSlice(int64_t groups, uint64_t flops, const Target& target);

/// The dispatches of a shader: itself, or its slices.
std::vector<ShaderSource> slicesOf(ShaderSource shader);

}  // namespace vkc
