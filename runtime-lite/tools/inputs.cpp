#include "runtime-lite/tools/inputs.h"

#include <algorithm>

#include "runtime-lite/src/convert.h"
#include "runtime-lite/src/platform.h"
#include "runtime-lite/tools/format.h"

namespace vkc::lite {
namespace {

vkc_status refuse(const std::string& cause, const std::vector<InputSlot>& slots) {
  std::vector<std::string> names;
  for (const InputSlot& slot : slots) names.push_back("'" + slot.name + "'");
  return fail(VKC_ERROR_INVALID_ARGUMENT, "%s; the model takes %s", cause.c_str(),
              names.empty() ? "none" : join(names, ", ").c_str());
}

vkc_status assignPaths(const std::vector<std::string>& arguments,
                       const std::vector<InputSlot>& slots,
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
    } else if (equals == std::string::npos || File().open(argument.c_str()) == VKC_OK) {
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

vkc_status readInputs(const std::vector<std::string>& arguments,
                      const std::vector<InputSlot>& slots, bool all,
                      std::vector<std::optional<HostTensor>>& values) {
  std::vector<std::optional<std::string>> paths(slots.size());
  VKC_TRY(assignPaths(arguments, slots, paths));
  values.assign(slots.size(), std::nullopt);
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!paths[i]) {
      if (all) return refuse("input '" + slots[i].name + "' is missing", slots);
      continue;
    }
    vkc_status status = readNpy(*paths[i], values[i].emplace());
    if (status == VKC_OK && !converts(values[i]->dtype, slots[i].dtype)) {
      status = fail(VKC_ERROR_UNSUPPORTED, "%s: the array has type %s", paths[i]->c_str(),
                    nameOf(values[i]->dtype));
    }
    if (status == VKC_ERROR_UNSUPPORTED) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "%s, but input '%s' takes %s", lastError(),
                  slots[i].name.c_str(), nameOf(slots[i].dtype));
    }
    VKC_TRY(status);
  }
  return VKC_OK;
}

}  // namespace vkc::lite
