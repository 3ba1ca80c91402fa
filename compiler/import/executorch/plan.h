// The reader of one method of a program: CPU kernels and Vulkan delegates, joined into one graph.
#pragma once

#include "compiler/import/executorch/dynamic_inputs.h"
#include "compiler/import/executorch/plan_values.h"

namespace vkc::executorch {

/// What the methods of a file have in common.
struct ProgramContext {
  const ProgramFile& file;
  const ImportOptions& options;
  DynamicInputs inputs;
  SharedStates states;
};

/// Appends the method to `graph`.
void readPlan(const et::Plan& plan, ProgramContext& context, aten::Graph& graph);

/// Tells the user how to keep the half precision that `force_fp16` asked for.
void noteForcedFp16(const ImportOptions& options);

}  // namespace vkc::executorch
