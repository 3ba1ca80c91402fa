// The reader of ExecuTorch's files. It yields the ATen graph that model.fb would hold, without
// ExecuTorch's partitions, layouts and memory plan.
#pragma once

#include <memory>

#include "compiler/import/import.h"

namespace vkc {

/// True for bytes 4 to 7 of a .pte, a Vulkan delegate's blob or a .ptd.
bool isExecuTorchIdentifier(llvm::StringRef identifier);

/// Checks every part of `file` that it reads. Constants point into it, and share `owner`.
Expected<aten::Graph> parseExecuTorchFile(ArrayRef<uint8_t> file, std::shared_ptr<const void> owner,
                                          const ImportOptions& options);

}  // namespace vkc
