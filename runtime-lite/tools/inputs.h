// The -i arguments of a command: .npy files, by position or as NAME=FILE.
#pragma once

#include <optional>

#include "runtime-lite/tools/npy.h"

namespace vkc::lite {

struct InputSlot {
  std::string name;
  vkc_dtype dtype;
  /// A second name, or empty. Another slot's `name` wins over it.
  std::string alias;
};

/// Reads a value for each slot. Named arguments take their own, and the others fill the rest in
/// order. A value's type is its slot's, or one that vkc_method_set_input converts to it. A slot
/// that gets no value is an error if `all` is set.
Status readInputs(const std::vector<std::string>& arguments, const std::vector<InputSlot>& slots,
                  bool all, std::vector<std::optional<HostTensor>>& values);

}  // namespace vkc::lite
