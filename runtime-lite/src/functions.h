// The tables through which a context calls Vulkan, and the statuses of those calls.
#pragma once

#include "runtime-lite/src/private_volk.h"
#include "runtime-lite/src/status.h"

namespace vkc::lite {

using DeviceFunctions = volk::VolkDeviceTable;

#define VKC_INSTANCE_FUNCTIONS(X)         \
  X(vkCreateDevice)                       \
  X(vkDestroyInstance)                    \
  X(vkEnumerateDeviceExtensionProperties) \
  X(vkEnumeratePhysicalDevices)           \
  X(vkGetDeviceProcAddr)                  \
  X(vkGetPhysicalDeviceFeatures2)         \
  X(vkGetPhysicalDeviceMemoryProperties)  \
  X(vkGetPhysicalDeviceProperties)        \
  X(vkGetPhysicalDeviceProperties2)       \
  X(vkGetPhysicalDeviceQueueFamilyProperties)

/// A Vulkan instance, ours or the app's, with its functions.
struct Instance {
  Instance() = default;
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  /// A null `loader` means the system's.
  [[nodiscard]] vkc_status create(PFN_vkGetInstanceProcAddr loader);
  [[nodiscard]] vkc_status borrow(PFN_vkGetInstanceProcAddr loader, VkInstance instance,
                                  uint32_t version);
  void loadDeviceFunctions(VkDevice device, DeviceFunctions& table) const;

  VkInstance handle = VK_NULL_HANDLE;
  uint32_t apiVersion = 0;
  bool owned = false;
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr = nullptr;
#define VKC_DECLARE(name) PFN_##name name = nullptr;
  VKC_INSTANCE_FUNCTIONS(VKC_DECLARE)
#undef VKC_DECLARE
};

/// VKC_OK for a success. Otherwise fails with "cannot `action`" and the reason.
[[nodiscard]] vkc_status check(VkResult result, const char* action);

}  // namespace vkc::lite
