// --constant: inputs that are fixed when the model is compiled. Each function may throw a Refusal.
#pragma once

#include "compiler/import/import.h"

namespace vkc {

/// `given` in the type of the input `name`. Refuses what would change by more than rounding.
Tensor constantOfType(llvm::StringRef name, const Tensor& given, DType dtype);

/// Refuses a constant that is for none of `inputs`.
void requireConstantsNameInputs(const ImportOptions& options, ArrayRef<std::string> inputs);

/// Makes constants of those inputs in every method, and fixes the symbols in their shapes.
void fixInputs(aten::Graph& graph, const ImportOptions& options);

}  // namespace vkc
