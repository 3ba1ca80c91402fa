// The answers that runtime-lite's self-test compares a device against.
#pragma once

#include "compiler/bundle/compile.h"
#include "compiler/bundle/contents.h"

namespace vkc::bundle {

/// Runs the self-test on the CPU evaluator. `module` has been through the passes, so that the
/// answer has the rounding and quantisation that the GPU's will.
Error addKnownAnswer(const Module& module, const CompileOptions& options, Contents& contents);

}  // namespace vkc::bundle
