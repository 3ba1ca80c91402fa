// The answers that runtime-lite's self-test compares a device against.
#pragma once

#include "compiler/bundle/contents.h"
#include "compiler/driver/compile.h"

namespace vkc {

/// Runs the self-test on the CPU evaluator. `module` has been through the passes, so that the
/// answer has the rounding and quantisation that the GPU's will. An answer that halves have
/// ruined is an error.
Error addKnownAnswer(const Module& module, const CompileOptions& options,
                     bundle::Contents& contents);

}  // namespace vkc
