// Where a method's dispatches must wait for one another, and where its submissions are cut.
#pragma once

#include "compiler/bundle/contents.h"

namespace vkc::bundle {

/// Puts a barrier before each dispatch whose bound ranges conflict with one since the last barrier,
/// which gives the fewest for this order. The first of each stage has one too, since anything may
/// come before it.
void placeBarriers(Program& program, ArrayRef<Shader> shaders, ArrayRef<Image> images);

/// Hands each result's image its part of the arena, at the last barrier before it is written.
void placeDiscards(Program& program, ArrayRef<Image> images);

/// Starts a new submission before the work in one would pass the limit, unless that is 0.
void placeSubmissions(Program& program, uint64_t maxFlops);

}  // namespace vkc::bundle
