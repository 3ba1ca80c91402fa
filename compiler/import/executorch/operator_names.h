// From the names in ExecuTorch's files to those of functional operators, such as "aten.add.Tensor".
#pragma once

#include <string>

#include "llvm/ADT/StringRef.h"

namespace vkc::executorch {

/// For a CPU kernel, which is an out variant: "aten::add" with the overload "out".
std::string nameOfKernel(llvm::StringRef name, llvm::StringRef overload);
/// For a call in a Vulkan graph, where some names lack their namespace.
std::string nameOfVulkanCall(llvm::StringRef name);

}  // namespace vkc::executorch
