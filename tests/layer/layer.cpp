#include "tests/layer/layer.h"

#include <vulkan/vk_layer.h>

namespace vkc::layer {
namespace {

PFN_vkGetInstanceProcAddr nextInstanceFunction;
PFN_vkGetDeviceProcAddr nextDeviceFunction;
VkInstance latestInstance;

template <typename Link>
Link* findLink(const void* chain, VkStructureType type) {
  auto* link = static_cast<Link*>(const_cast<void*>(chain));
  while (link->sType != type || link->function != VK_LAYER_LINK_INFO) {
    link = static_cast<Link*>(const_cast<void*>(link->pNext));
  }
  return link;
}

VkResult createInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                        VkInstance* instance) {
  auto* link = findLink<VkLayerInstanceCreateInfo>(info->pNext,
                                                   VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
  nextInstanceFunction = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  const auto create =
      reinterpret_cast<PFN_vkCreateInstance>(nextInstanceFunction(nullptr, "vkCreateInstance"));
  const VkResult result = create(info, allocator, instance);
  latestInstance = *instance;
  return result;
}

VkResult createDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkDevice* device) {
  auto* link =
      findLink<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  nextDeviceFunction = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;

  std::vector<const char*> extensions = deviceExtensions();
  extensions.insert(extensions.end(), info->ppEnabledExtensionNames,
                    info->ppEnabledExtensionNames + info->enabledExtensionCount);
  VkDeviceCreateInfo extended = *info;
  extended.enabledExtensionCount = extensions.size();
  extended.ppEnabledExtensionNames = extensions.data();
  const auto create =
      reinterpret_cast<PFN_vkCreateDevice>(nextInstanceFunction(latestInstance, "vkCreateDevice"));
  return create(gpu, &extended, allocator, device);
}

PFN_vkVoidFunction getInstanceFunction(VkInstance instance, const char* name);
PFN_vkVoidFunction getDeviceFunction(VkDevice device, const char* name);

PFN_vkVoidFunction findHook(const char* name) {
  Hooks all = hooks();
  all.insert({{"vkGetInstanceProcAddr", hook(getInstanceFunction)},
              {"vkGetDeviceProcAddr", hook(getDeviceFunction)},
              {"vkCreateInstance", hook(createInstance)},
              {"vkCreateDevice", hook(createDevice)}});
  return all[name];
}

PFN_vkVoidFunction getInstanceFunction(VkInstance instance, const char* name) {
  const PFN_vkVoidFunction found = findHook(name);
  return found ? found : nextInstanceFunction(instance, name);
}

PFN_vkVoidFunction getDeviceFunction(VkDevice device, const char* name) {
  const PFN_vkVoidFunction found = findHook(name);
  return found ? found : next(device, name);
}

}  // namespace

PFN_vkVoidFunction next(VkDevice device, const char* name) {
  return nextDeviceFunction(device, name);
}

}  // namespace vkc::layer

extern "C" VkResult vkNegotiateLoaderLayerInterfaceVersion(
    VkNegotiateLayerInterface* pVersionStruct) {
  pVersionStruct->loaderLayerInterfaceVersion = 2;
  pVersionStruct->pfnGetInstanceProcAddr = vkc::layer::getInstanceFunction;
  pVersionStruct->pfnGetDeviceProcAddr = vkc::layer::getDeviceFunction;
  pVersionStruct->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}
