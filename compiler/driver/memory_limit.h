// --memory-limit: thinner and thinner bands, until a module fits.
#pragma once

#include "compiler/passes/passes.h"

namespace vkc {

/// Imports the model and runs the passes.
using Planner = llvm::function_ref<Expected<Module>(const PassOptions&)>;

/// A planned module whose weights, state, scratch memory, inputs and outputs take at most
/// `limitBytes`. If there is none, the error gives the least limit for which there is.
Expected<Module> planWithin(uint64_t limitBytes, PassOptions options, Planner plan);

}  // namespace vkc
