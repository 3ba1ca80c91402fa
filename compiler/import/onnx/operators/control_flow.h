// The loop that Scan and the recurrent operators share.
#pragma once

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {

/// From what is carried and a row of each input: what to carry on, then a row of each output.
using ScanStep = llvm::function_ref<Values(const Values& carried, const Values& rows)>;

/// Runs `step` along the first axis of `inputs`. Gives what is carried at the end, then the
/// outputs.
Values scan(const Values& first, const Values& inputs, ScanStep step);

}  // namespace vkc::onnx
