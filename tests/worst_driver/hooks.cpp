// A Vulkan layer that gives each shader the faults named in $VKC_DRIVER_FAULTS, or all of them.
#include <cstdlib>
#include <iostream>
#include <sstream>

#include "tests/layer/layer.h"
#include "tests/worst_driver/faults.h"

namespace vkc::worst {
namespace {

bool readFaults(Faults& faults) {
  const std::map<std::string, bool*> named = {{"truncation", &faults.truncation},
                                              {"unfused", &faults.unfused},
                                              {"reciprocals", &faults.reciprocals},
                                              {"subnormals", &faults.subnormals},
                                              {"infinities", &faults.infinities}};
  const char* list = std::getenv("VKC_DRIVER_FAULTS");
  for (const auto& [name, isOn] : named) *isOn = list == nullptr;
  std::istringstream names(list ? list : "");
  for (std::string name; std::getline(names, name, ',');) {
    if (named.count(name) == 0) {
      std::cerr << "VKC_DRIVER_FAULTS: there is no fault '" << name << "'\n";
      return false;
    }
    *named.at(name) = true;
  }
  return true;
}

VkResult createModule(VkDevice device, const VkShaderModuleCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkShaderModule* module) {
  Faults faults;
  if (!readFaults(faults)) return VK_ERROR_INITIALIZATION_FAILED;
  const Words words =
      withFaults({info->pCode, info->pCode + info->codeSize / sizeof(uint32_t)}, faults);
  VkShaderModuleCreateInfo faulty = *info;
  faulty.pCode = words.data();
  faulty.codeSize = words.size() * sizeof(uint32_t);
  return VKC_NEXT(device, vkCreateShaderModule)(device, &faulty, allocator, module);
}

}  // namespace
}  // namespace vkc::worst

namespace vkc::layer {

Hooks hooks() { return {{"vkCreateShaderModule", hook(worst::createModule)}}; }
std::vector<const char*> deviceExtensions() { return {}; }

}  // namespace vkc::layer
