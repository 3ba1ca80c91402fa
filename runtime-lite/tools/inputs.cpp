#include "runtime-lite/tools/inputs.h"

#include <algorithm>

#include "runtime-lite/tools/files.h"
#include "runtime-lite/tools/format.h"

namespace vkc::lite {
namespace {

Status refuse(const std::string& cause, const std::vector<InputSlot>& slots) {
  std::vector<std::string> names;
  for (const InputSlot& slot : slots) names.push_back("'" + slot.name + "'");
  return invalid(cause + "; the model takes " + (names.empty() ? "none" : join(names, ", ")));
}

/// The types that vkc_method_set_input takes for `slot`. The CPU evaluator is held to the same.
bool accepts(const InputSlot& slot, vkc_dtype given) {
  return given == slot.dtype || (given == VKC_DTYPE_FLOAT64 && slot.dtype <= VKC_DTYPE_FLOAT64) ||
         (given == VKC_DTYPE_INT64 && slot.dtype >= VKC_DTYPE_INT8);
}

Status assignPaths(const std::vector<std::string>& arguments, const std::vector<InputSlot>& slots,
                   std::vector<std::optional<std::string>>& paths) {
  std::vector<std::string> positional;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    const auto find = [&](std::string InputSlot::*key) {
      return std::find_if(slots.begin(), slots.end(),
                          [&](const InputSlot& each) { return each.*key == name; });
    };
    auto slot = find(&InputSlot::name);
    if (slot == slots.end() && !name.empty()) slot = find(&InputSlot::alias);
    if (equals != std::string::npos && slot != slots.end()) {
      std::optional<std::string>& path = paths[slot - slots.begin()];
      if (path) return refuse("input '" + name + "' is given twice", slots);
      path = argument.substr(equals + 1);
    } else if (equals == std::string::npos || isFile(argument)) {
      positional.push_back(argument);
    } else {
      return refuse("there is no input '" + name + "', and no file " + argument, slots);
    }
  }
  for (const std::string& argument : positional) {
    const auto free = std::find(paths.begin(), paths.end(), std::nullopt);
    if (free == paths.end()) return refuse(argument + " is one input too many", slots);
    *free = argument;
  }
  return VKC_OK;
}

}  // namespace

Status readInputs(const std::vector<std::string>& arguments, const std::vector<InputSlot>& slots,
                  bool all, std::vector<std::optional<HostTensor>>& values) {
  std::vector<std::optional<std::string>> paths(slots.size());
  VKC_OR_RETURN(assignPaths(arguments, slots, paths));
  values.assign(slots.size(), std::nullopt);
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!paths[i]) {
      if (all) return refuse("input '" + slots[i].name + "' is missing", slots);
      continue;
    }
    Status status = readNpy(*paths[i], values[i].emplace());
    if (status && !accepts(slots[i], values[i]->dtype)) {
      status = {VKC_ERROR_UNSUPPORTED,
                *paths[i] + ": the array has type " + vkc_dtype_name(values[i]->dtype)};
    }
    if (status.code() == VKC_ERROR_UNSUPPORTED) {
      return invalid(status.message() + ", but input '" + slots[i].name + "' takes " +
                     vkc_dtype_name(slots[i].dtype));
    }
    VKC_OR_RETURN(status);
  }
  return VKC_OK;
}

}  // namespace vkc::lite
