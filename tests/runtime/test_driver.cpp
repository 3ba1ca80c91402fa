#include "tests/runtime/test_driver.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstring>
#include <vector>

namespace vkc::test {
namespace {

// clang-format off
#define WATCHED(X) \
  X(vkAllocateCommandBuffers) X(vkAllocateDescriptorSets) X(vkAllocateMemory) \
  X(vkBeginCommandBuffer) X(vkBindBufferMemory) X(vkBindImageMemory) X(vkCmdBindDescriptorSets) \
  X(vkCmdBindPipeline) X(vkCmdClearColorImage) X(vkCmdCopyBuffer) X(vkCmdCopyBufferToImage) \
  X(vkCmdCopyImageToBuffer) X(vkCmdDispatch) X(vkCmdDispatchIndirect) X(vkCmdFillBuffer) \
  X(vkCmdPipelineBarrier) X(vkCreateBuffer) X(vkCreateCommandPool) X(vkCreateComputePipelines) \
  X(vkCreateDescriptorPool) X(vkCreateDescriptorSetLayout) X(vkCreateDevice) X(vkCreateFence) \
  X(vkCreateImage) X(vkCreateImageView) X(vkCreateInstance) X(vkCreatePipelineCache) \
  X(vkCreatePipelineLayout) X(vkCreateSampler) X(vkCreateShaderModule) X(vkDestroyBuffer) \
  X(vkDestroyCommandPool) X(vkDestroyDescriptorPool) X(vkDestroyDescriptorSetLayout) \
  X(vkDestroyDevice) X(vkDestroyFence) X(vkDestroyImage) X(vkDestroyImageView) \
  X(vkDestroyInstance) X(vkDestroyPipeline) X(vkDestroyPipelineCache) X(vkDestroyPipelineLayout) \
  X(vkDestroySampler) X(vkDestroyShaderModule) X(vkEndCommandBuffer) \
  X(vkEnumerateDeviceExtensionProperties) X(vkEnumerateInstanceExtensionProperties) \
  X(vkEnumeratePhysicalDevices) X(vkFlushMappedMemoryRanges) X(vkFreeMemory) \
  X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue) X(vkGetFenceStatus) \
  X(vkGetImageMemoryRequirements) X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceProperties) \
  X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkGetPipelineCacheData) X(vkInvalidateMappedMemoryRanges) X(vkMapMemory) X(vkQueueSubmit) \
  X(vkQueueWaitIdle) X(vkResetCommandPool) X(vkResetFences) X(vkUpdateDescriptorSets) \
  X(vkCmdResetQueryPool) X(vkCmdWriteTimestamp) X(vkCreateQueryPool) X(vkDestroyQueryPool) \
  X(vkGetQueryPoolResults) X(vkWaitForFences) X(vkCmdPushConstants) X(vkCmdUpdateBuffer) \
  X(vkCreateSamplerYcbcrConversion) X(vkDestroySamplerYcbcrConversion) X(vkCreateSemaphore) \
  X(vkDestroySemaphore) X(vkGetPhysicalDeviceFormatProperties) MATRIX_QUERY(X)
// clang-format on
#ifdef VK_KHR_cooperative_matrix
#define MATRIX_QUERY(X) X(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)
#else
#define MATRIX_QUERY(X)
#endif

struct Mapping {
  VkDeviceSize size = 0;
  void* real = nullptr;
  std::string copy;
};

TestDriver* driver = nullptr;
PFN_vkGetInstanceProcAddr realGetInstanceProcAddr = nullptr;
PFN_vkGetDeviceProcAddr realGetDeviceProcAddr = nullptr;
std::map<VkDeviceMemory, Mapping> mappings;
std::map<VkImage, size_t> imageNumbers;
VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
/// Unguarded, so that ThreadSanitizer sees two threads that use the queue without a lock.
int queueUses = 0;

/// A tag for each function, which holds the driver's own.
#define DECLARE(function)                          \
  struct function##Tag {                           \
    static constexpr const char* name = #function; \
    static inline PFN_##function real = nullptr;   \
  };
WATCHED(DECLARE)

// `call` passes a call on. Its overloads imitate other devices.
template <typename Tag, typename... Arguments>
auto call(Tag, Arguments... arguments) {
  return Tag::real(arguments...);
}

VkResult call(vkCreateInstanceTag tag, const VkInstanceCreateInfo* given,
              const VkAllocationCallbacks*, VkInstance* instance) {
  VkInstanceCreateInfo info = *given;
  VkApplicationInfo application = *info.pApplicationInfo;
  application.apiVersion = driver->apiVersion;
  info.pApplicationInfo = &application;
  if (!driver->validate) return tag.real(&info, nullptr, instance);

  const char* layer = "VK_LAYER_KHRONOS_validation";
  std::vector<const char*> extensions(info.ppEnabledExtensionNames,
                                      info.ppEnabledExtensionNames + info.enabledExtensionCount);
  extensions.push_back(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
  info.enabledLayerCount = 1;
  info.ppEnabledLayerNames = &layer;
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();
  if (const VkResult result = tag.real(&info, nullptr, instance)) return result;

  VkDebugUtilsMessengerCreateInfoEXT listener = {
      VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT, nullptr, 0,
      VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
          VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT};
  listener.pfnUserCallback = [](auto, auto, const auto* data, void*) -> VkBool32 {
    ADD_FAILURE() << data->pMessage;
    return VK_FALSE;
  };
  return reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(realGetInstanceProcAddr(
      *instance, "vkCreateDebugUtilsMessengerEXT"))(*instance, &listener, nullptr, &messenger);
}

void call(vkDestroyInstanceTag tag, VkInstance instance, const VkAllocationCallbacks*) {
  if (driver->validate) {
    reinterpret_cast<PFN_vkDestroyDebugUtilsMessengerEXT>(realGetInstanceProcAddr(
        instance, "vkDestroyDebugUtilsMessengerEXT"))(instance, messenger, nullptr);
  }
  tag.real(instance, nullptr);
}

void call(vkGetPhysicalDevicePropertiesTag tag, VkPhysicalDevice device,
          VkPhysicalDeviceProperties* properties) {
  tag.real(device, properties);
  properties->apiVersion = std::min(properties->apiVersion, driver->apiVersion);
  if (driver->editProperties) driver->editProperties(*properties);
}

void call(vkGetPhysicalDeviceProperties2Tag tag, VkPhysicalDevice device,
          VkPhysicalDeviceProperties2* properties) {
  tag.real(device, properties);
  for (auto* link = static_cast<VkBaseOutStructure*>(properties->pNext); link; link = link->pNext) {
    if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES &&
        driver->editSizeControl) {
      driver->editSizeControl(
          *reinterpret_cast<VkPhysicalDeviceSubgroupSizeControlProperties*>(link));
    }
    if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES) {
      auto& dots = *reinterpret_cast<VkPhysicalDeviceShaderIntegerDotProductProperties*>(link);
      dots.integerDotProduct4x8BitPackedSignedAccelerated = driver->fastDotProducts;
      dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated = driver->fastMixedDotProducts;
    }
  }
}

void call(vkGetPhysicalDeviceQueueFamilyPropertiesTag tag, VkPhysicalDevice device, uint32_t* count,
          VkQueueFamilyProperties* families) {
  tag.real(device, count, families);
  if (families && !driver->timestamps) families->timestampValidBits = 0;
}

void call(vkGetPhysicalDeviceMemoryPropertiesTag tag, VkPhysicalDevice device,
          VkPhysicalDeviceMemoryProperties* memory) {
  tag.real(device, memory);
  for (VkMemoryType& type : memory->memoryTypes) {
    if (driver->nonCoherent) type.propertyFlags &= ~VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  }
}

VkResult call(vkCreateImageTag tag, VkDevice device, const VkImageCreateInfo* info,
              const VkAllocationCallbacks*, VkImage* image) {
  const VkResult result = tag.real(device, info, nullptr, image);
  const std::lock_guard lock(driver->mutex);
  imageNumbers[*image] = driver->images.size();
  driver->images.emplace_back();
  return result;
}

void call(vkGetImageMemoryRequirementsTag tag, VkDevice device, VkImage image,
          VkMemoryRequirements* needs) {
  tag.real(device, image, needs);
  if (driver->editImageNeeds) driver->editImageNeeds(*needs);
}

VkResult call(vkBindImageMemoryTag tag, VkDevice device, VkImage image, VkDeviceMemory memory,
              VkDeviceSize offset) {
  VkMemoryRequirements needs;
  call(vkGetImageMemoryRequirementsTag(), device, image, &needs);
  const std::lock_guard lock(driver->mutex);
  EXPECT_EQ(offset % needs.alignment, 0U);
  EXPECT_LE(offset + needs.size, mappings.at(memory).size);
  driver->images[imageNumbers.at(image)] = {memory, offset, offset + needs.size};
  return tag.real(device, image, memory, offset);
}

VkResult call(vkAllocateMemoryTag tag, VkDevice device, const VkMemoryAllocateInfo* info,
              const VkAllocationCallbacks*, VkDeviceMemory* memory) {
  const VkResult result = tag.real(device, info, nullptr, memory);
  const std::lock_guard lock(driver->mutex);
  if (result == VK_SUCCESS) mappings[*memory] = {info->allocationSize};
  return result;
}

void call(vkFreeMemoryTag tag, VkDevice device, VkDeviceMemory memory,
          const VkAllocationCallbacks*) {
  const std::lock_guard lock(driver->mutex);
  mappings.erase(memory);
  tag.real(device, memory, nullptr);
}

VkResult call(vkMapMemoryTag tag, VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
              VkDeviceSize size, VkMemoryMapFlags flags, void** data) {
  const VkResult result = tag.real(device, memory, offset, size, flags, data);
  const std::lock_guard lock(driver->mutex);
  Mapping& mapping = mappings.at(memory);
  driver->largestMapping = std::max(driver->largestMapping, mapping.size);
  if (driver->nonCoherent) {
    mapping.copy.assign(mapping.size, '\x55');
    mapping.real = std::exchange(*data, mapping.copy.data());
  }
  return result;
}

VkResult call(vkFlushMappedMemoryRangesTag tag, VkDevice device, uint32_t count,
              const VkMappedMemoryRange* range) {
  const Mapping& mapping = mappings.at(range->memory);
  std::memcpy(mapping.real, mapping.copy.data(), mapping.size);
  return tag.real(device, count, range);
}

VkResult call(vkInvalidateMappedMemoryRangesTag tag, VkDevice device, uint32_t count,
              const VkMappedMemoryRange* range) {
  Mapping& mapping = mappings.at(range->memory);
  std::memcpy(mapping.copy.data(), mapping.real, mapping.size);
  if (driver->onInvalidate) driver->onInvalidate(mapping.copy);
  return tag.real(device, count, range);
}

VkResult call(vkCreatePipelineCacheTag tag, VkDevice device, const VkPipelineCacheCreateInfo* info,
              const VkAllocationCallbacks*, VkPipelineCache* cache) {
  driver->initialCacheBytes = info->initialDataSize;
  return tag.real(device, info, nullptr, cache);
}

VkResult call(vkCreateComputePipelinesTag tag, VkDevice device, VkPipelineCache cache,
              uint32_t count, const VkComputePipelineCreateInfo* info, const VkAllocationCallbacks*,
              VkPipeline* pipeline) {
  if (driver->onPipeline) {
    const std::lock_guard lock(driver->mutex);
    if (const VkResult result = driver->onPipeline(*info)) return result;
  }
  return tag.real(device, cache, count, info, nullptr, pipeline);
}

VkResult call(vkQueueSubmitTag tag, VkQueue queue, uint32_t count, const VkSubmitInfo* info,
              VkFence fence) {
  ++queueUses;
  if (driver->onSubmit) driver->onSubmit(*info);
  return tag.real(queue, count, info, fence);
}

VkResult call(vkGetQueryPoolResultsTag tag, VkDevice device, VkQueryPool pool, uint32_t first,
              uint32_t count, size_t size, void* data, VkDeviceSize stride,
              VkQueryResultFlags flags) {
  const VkResult result = tag.real(device, pool, first, count, size, data, stride, flags);
  for (uint32_t i = 0; driver->timestamp && i < count; ++i) {
    static_cast<uint64_t*>(data)[i] = driver->timestamp(first + i);
  }
  return result;
}

/// 1 if the function makes an object that must be destroyed, and -1 if it destroys one.
int objectsMadeBy(const std::string& name) {
  if (name.rfind("vkCreate", 0) == 0 || name == "vkAllocateMemory") return 1;
  return name.rfind("vkDestroy", 0) == 0 || name == "vkFreeMemory" ? -1 : 0;
}

template <typename Tag, typename Result, typename... Arguments>
Result watch(Arguments... arguments) {
  std::unique_lock lock(driver->mutex);
  ++driver->calls[Tag::name];
  if constexpr (std::is_void_v<Result>) {
    driver->liveObjects += objectsMadeBy(Tag::name);
    lock.unlock();
    call(Tag(), arguments...);
  } else {
    if (const VkResult result = driver->inject ? driver->inject(Tag::name) : VK_SUCCESS) {
      return result;
    }
    lock.unlock();
    const VkResult result = call(Tag(), arguments...);
    lock.lock();
    if (result == VK_SUCCESS) driver->liveObjects += objectsMadeBy(Tag::name);
    return result;
  }
}

template <typename Tag, typename Result, typename... Arguments>
PFN_vkVoidFunction wrap(Result (*real)(Arguments...)) {
  if (!real) return nullptr;
  Tag::real = real;
  return reinterpret_cast<PFN_vkVoidFunction>(watch<Tag, Result, Arguments...>);
}

PFN_vkVoidFunction find(const std::string& name, PFN_vkVoidFunction real) {
#define FIND(function) \
  if (name == #function) return wrap<function##Tag>(reinterpret_cast<PFN_##function>(real));
  WATCHED(FIND)
  return nullptr;
}

PFN_vkVoidFunction getDeviceProcAddr(VkDevice device, const char* name) {
  return find(name, realGetDeviceProcAddr(device, name));
}

PFN_vkVoidFunction getInstanceProcAddr(VkInstance instance, const char* name) {
  const PFN_vkVoidFunction real = realGetInstanceProcAddr(instance, name);
  if (std::strcmp(name, "vkEnumerateInstanceVersion") == 0) return real;
  if (std::strcmp(name, "vkGetDeviceProcAddr") != 0) return find(name, real);
  realGetDeviceProcAddr = reinterpret_cast<PFN_vkGetDeviceProcAddr>(real);
  return reinterpret_cast<PFN_vkVoidFunction>(getDeviceProcAddr);
}

}  // namespace

TestDriver::TestDriver() {
  driver = this;
  setenv("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true", 1);
  setenv("VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "true", 1);
}

TestDriver::~TestDriver() {
  EXPECT_EQ(liveObjects, 0);
  driver = nullptr;
}

PFN_vkGetInstanceProcAddr TestDriver::entryPoint() {
  static void* loader = dlopen("libvulkan.so.1", RTLD_NOW);
  if (!loader) throw std::runtime_error(dlerror());
  realGetInstanceProcAddr =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
  return getInstanceProcAddr;
}

}  // namespace vkc::test
