// How the operators of the ATen graph are named.
#pragma once

#include <string>

#include "compiler/support/error.h"

namespace vkc::lowering {

/// A name with no overload, such as "aten.relu", stands for "aten.relu.default".
inline std::string fullName(llvm::StringRef name) {
  const llvm::StringRef space = name.split('.').first;
  const bool isDefault = name.count('.') == 1 && space != "sym" && space != "control";
  return concat(name, isDefault ? ".default" : "");
}

}  // namespace vkc::lowering
