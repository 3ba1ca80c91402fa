// Valid SPIR-V that real drivers mishandle, and so must never reach a bundle.
#pragma once

#include <optional>
#include <string>

#include "compiler/spirv/reflect.h"

namespace vkc::spirv {

struct Violation {
  /// The rule's name, what it forbids, and the hardware that needs it.
  std::string message;
  /// The line of the source; 0 if it is not known.
  uint32_t line = 0;
};

/// The rules about code, for an optimised module.
std::optional<Violation> checkCode(const Binary& module, const Quirks& quirks);

/// The rules about capabilities and limits, for a pipeline that is pinned to `variant`'s subgroup
/// size, or to none if that is 0.
std::optional<Violation> checkNeeds(const Needs& needs, llvm::ArrayRef<Descriptor> descriptors,
                                    const Limits& limits, const Variant& variant);

}  // namespace vkc::spirv
