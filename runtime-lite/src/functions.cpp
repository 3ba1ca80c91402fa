#define VKC_DEFINE_VOLK
#include "runtime-lite/src/functions.h"

#include <cstring>
#include <mutex>

#include "runtime-lite/src/ownership.h"

namespace vkc::lite {
namespace {

/// volk loads through its globals. They serve as scratch, under this lock, and are never called.
std::mutex volkMutex;

vkc_status findLoader(PFN_vkGetInstanceProcAddr& loader) {
  static PFN_vkGetInstanceProcAddr systemLoader = nullptr;
  if (loader) return VKC_OK;
  const std::lock_guard lock(volkMutex);
  if (!systemLoader && volk::volkInitialize() == VK_SUCCESS) {
    systemLoader = volk::vkGetInstanceProcAddr;
  }
  loader = systemLoader;
  if (loader) return VKC_OK;
  return fail(VKC_ERROR_NO_DEVICE, "no Vulkan loader was found; install one, and a GPU driver");
}

vkc_status tooOld() {
  return fail(VKC_ERROR_NO_DEVICE, "the Vulkan instance is version 1.0, and vkc needs 1.1");
}

bool offersExtension(PFN_vkEnumerateInstanceExtensionProperties enumerate, const char* name) {
  uint32_t count = 0;
  Array<VkExtensionProperties> extensions;
  if (enumerate(nullptr, &count, nullptr) < 0 || extensions.allocate(count) != VKC_OK ||
      enumerate(nullptr, &count, extensions.data()) < 0) {
    return false;
  }
  for (const VkExtensionProperties& extension : extensions) {
    if (std::strcmp(extension.extensionName, name) == 0) return true;
  }
  return false;
}

}  // namespace

Instance::~Instance() {
  if (owned) vkDestroyInstance(handle, nullptr);
}

vkc_status Instance::create(PFN_vkGetInstanceProcAddr loader) {
  VKC_TRY(findLoader(loader));
  std::unique_lock lock(volkMutex);
  volk::volkInitializeCustom(loader);
  if (!volk::vkCreateInstance || volk::volkGetInstanceVersion() < VK_API_VERSION_1_1) {
    return tooOld();
  }
  const auto createInstance = volk::vkCreateInstance;
  const auto enumerateExtensions = volk::vkEnumerateInstanceExtensionProperties;
  lock.unlock();

  // This is the latest version that we can use. A device may have any from 1.1 on.
  VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO};
  application.pEngineName = "vkc";
  application.apiVersion = VK_API_VERSION_1_3;
  VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
  info.pApplicationInfo = &application;

  // The loader hides MoltenVK unless it is asked for.
  const char* portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  if (offersExtension(enumerateExtensions, portability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }

  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = createInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER || result == VK_ERROR_INITIALIZATION_FAILED) {
    return fail(VKC_ERROR_NO_DEVICE,
                "no Vulkan driver was found; install your GPU's, or Mesa's lavapipe to run on the "
                "CPU");
  }
  VKC_TRY(check(result, "start Vulkan"));
  owned = true;
  return borrow(loader, instance, application.apiVersion);
}

vkc_status Instance::borrow(PFN_vkGetInstanceProcAddr loader, VkInstance instance,
                            uint32_t version) {
  VKC_TRY(findLoader(loader));
  if (version < VK_API_VERSION_1_1) return tooOld();
  handle = instance;
  apiVersion = version;
  vkGetInstanceProcAddr = loader;

  const std::lock_guard lock(volkMutex);
  volk::vkGetInstanceProcAddr = loader;
  volk::volkLoadInstanceOnly(instance);
#define VKC_COPY(name) name = volk::name;
  VKC_INSTANCE_FUNCTIONS(VKC_COPY)
#undef VKC_COPY
  return vkGetPhysicalDeviceFeatures2 ? VKC_OK : tooOld();
}

void Instance::loadDeviceFunctions(VkDevice device, DeviceFunctions& table) const {
  const std::lock_guard lock(volkMutex);
  volk::vkGetDeviceProcAddr = vkGetDeviceProcAddr;
  volk::volkLoadDeviceTable(&table, device);
}

vkc_status check(VkResult result, const char* action) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return fail(VKC_ERROR_OUT_OF_MEMORY, "cannot %s: out of host memory", action);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
      return fail(VKC_ERROR_OUT_OF_MEMORY, "cannot %s: out of GPU memory", action);
    case VK_ERROR_DEVICE_LOST:
      return fail(VKC_ERROR_DEVICE_LOST, "cannot %s: the GPU was lost", action);
    default:
      if (result >= VK_SUCCESS) return VKC_OK;
      return fail(VKC_ERROR_DRIVER, "cannot %s: the driver returned VkResult %d", action, result);
  }
}

}  // namespace vkc::lite
