// What any Vulkan layer needs. A layer links layer.cpp, and defines the two lists below.
#pragma once

#include <vulkan/vulkan.h>

#include <map>
#include <string>
#include <vector>

namespace vkc::layer {

using Hooks = std::map<std::string, PFN_vkVoidFunction>;

/// The device functions that the layer replaces, by name.
Hooks hooks();
/// The extensions that it turns on, beside the app's.
std::vector<const char*> deviceExtensions();

/// The function of the next layer, or of the driver. All devices must be of one driver.
PFN_vkVoidFunction next(VkDevice device, const char* name);

template <typename Function>
PFN_vkVoidFunction hook(Function* function) {
  return reinterpret_cast<PFN_vkVoidFunction>(function);
}

}  // namespace vkc::layer

#define VKC_NEXT(device, name) reinterpret_cast<PFN_##name>(vkc::layer::next(device, #name))
