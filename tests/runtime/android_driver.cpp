#include "tests/runtime/android_driver.h"

#include <gtest/gtest.h>
#include <unistd.h>
#include <vulkan/vulkan_android.h>

#include <algorithm>
#include <cstring>

// NOLINTNEXTLINE(readability-identifier-naming)
void AHardwareBuffer_describe(const AHardwareBuffer* buffer, AHardwareBuffer_Desc* out) {
  *out = buffer->description;
}

namespace vkc::test {
namespace {

constexpr uint64_t kExternalFormat = 0x7fa30c06;
constexpr VkFormat kRealFormat = VK_FORMAT_G8_B8R8_2PLANE_420_UNORM;
constexpr VkDeviceSize kAllocationSize = 12345;
constexpr uint32_t kMemoryType = 3;
constexpr const char* kExtensions[] = {"VK_ANDROID_external_memory_android_hardware_buffer",
                                       "VK_EXT_queue_family_foreign",
                                       "VK_KHR_external_semaphore_fd"};

struct ExternalImage {
  VkImageCreateInfo info;
  bool hasExternalFormat;
  AHardwareBuffer* buffer = nullptr;
};

AndroidDriver* android = nullptr;
VkInstance theInstance = VK_NULL_HANDLE;
PFN_vkGetInstanceProcAddr nextInstanceProcAddr = nullptr;
PFN_vkGetDeviceProcAddr nextDeviceProcAddr = nullptr;
std::map<VkImage, ExternalImage> externalImages;
std::map<VkDeviceMemory, AHardwareBuffer*> importedMemory;
VkSemaphore semaphoreWithFence = VK_NULL_HANDLE;

#define INSTANCE_CALL(name) reinterpret_cast<PFN_##name>(nextInstanceProcAddr(theInstance, #name))

template <typename T>
const T* linkOf(const void* next, VkStructureType type) {
  const auto* link = static_cast<const VkBaseInStructure*>(next);
  while (link && link->sType != type) link = link->pNext;
  return reinterpret_cast<const T*>(link);
}

uint64_t externalFormatOf(const void* next) {
  const auto* link =
      linkOf<VkExternalFormatANDROID>(next, VK_STRUCTURE_TYPE_EXTERNAL_FORMAT_ANDROID);
  return link ? link->externalFormat : 0;
}

bool isAndroids(const char* extension) {
  return std::any_of(std::begin(kExtensions), std::end(kExtensions),
                     [&](const char* each) { return std::strcmp(each, extension) == 0; });
}

VkResult injected(const char* function) {
  return android->below.inject ? android->below.inject(function) : VK_SUCCESS;
}

VkResult listExtensions(VkPhysicalDevice gpu, const char*, uint32_t* count,
                        VkExtensionProperties* list) {
  const uint32_t added = android->isAndroid ? std::size(kExtensions) : 0;
  if (list) *count -= added;
  const VkResult result =
      INSTANCE_CALL(vkEnumerateDeviceExtensionProperties)(gpu, nullptr, count, list);
  for (uint32_t i = 0; list && i < added; ++i) {
    std::snprintf(list[*count + i].extensionName, VK_MAX_EXTENSION_NAME_SIZE, "%s", kExtensions[i]);
  }
  *count += added;
  return result;
}

VkResult createDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo* given,
                      const VkAllocationCallbacks*, VkDevice* device) {
  std::vector<const char*> names(given->ppEnabledExtensionNames,
                                 given->ppEnabledExtensionNames + given->enabledExtensionCount);
  names.erase(std::remove_if(names.begin(), names.end(), isAndroids), names.end());
  EXPECT_EQ(given->enabledExtensionCount - names.size(), android->isAndroid ? 3U : 0U);
  VkDeviceCreateInfo info = *given;
  info.enabledExtensionCount = names.size();
  info.ppEnabledExtensionNames = names.data();
  const VkResult result = INSTANCE_CALL(vkCreateDevice)(gpu, &info, nullptr, device);
  android->device = *device;
  return result;
}

VkResult examine(VkDevice, const AHardwareBuffer* buffer,
                 VkAndroidHardwareBufferPropertiesANDROID* properties) {
  if (const VkResult result = injected("vkGetAndroidHardwareBufferPropertiesANDROID"))
    return result;
  EXPECT_TRUE(buffer->description.usage & AHARDWAREBUFFER_USAGE_GPU_SAMPLED_IMAGE) << "01884";
  properties->allocationSize = kAllocationSize;
  properties->memoryTypeBits = 1 << kMemoryType;
  auto& formats = *static_cast<VkAndroidHardwareBufferFormatPropertiesANDROID*>(properties->pNext);
  formats.format = buffer->isExternal ? VK_FORMAT_UNDEFINED : buffer->format;
  formats.externalFormat = kExternalFormat;
  formats.formatFeatures =
      VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT | VK_FORMAT_FEATURE_COSITED_CHROMA_SAMPLES_BIT;
  formats.suggestedYcbcrModel = buffer->format == kRealFormat
                                    ? VK_SAMPLER_YCBCR_MODEL_CONVERSION_YCBCR_601
                                    : VK_SAMPLER_YCBCR_MODEL_CONVERSION_RGB_IDENTITY;
  if (buffer->isExternal) {
    formats.samplerYcbcrConversionComponents.r = VK_COMPONENT_SWIZZLE_B;
    formats.samplerYcbcrConversionComponents.b = VK_COMPONENT_SWIZZLE_R;
  }
  return VK_SUCCESS;
}

VkResult createImage(VkDevice device, const VkImageCreateInfo* given, const VkAllocationCallbacks*,
                     VkImage* image) {
  const auto* handles = linkOf<VkExternalMemoryImageCreateInfo>(
      given->pNext, VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO);
  if (!handles) return VKC_CALL(vkCreateImage)(device, given, nullptr, image);
  const bool isExternal = externalFormatOf(given->pNext) != 0;
  EXPECT_EQ(handles->handleTypes,
            VK_EXTERNAL_MEMORY_HANDLE_TYPE_ANDROID_HARDWARE_BUFFER_BIT_ANDROID)
      << "02990";
  EXPECT_EQ(given->format == VK_FORMAT_UNDEFINED, isExternal) << "01974, 01975";
  EXPECT_EQ(given->initialLayout, VK_IMAGE_LAYOUT_UNDEFINED) << "01443";
  EXPECT_EQ(given->imageType, VK_IMAGE_TYPE_2D) << "02393";
  EXPECT_EQ(given->flags, 0U) << "02396";
  EXPECT_EQ(given->usage, VK_IMAGE_USAGE_SAMPLED_BIT) << "02390, 02397";
  EXPECT_EQ(given->tiling, VK_IMAGE_TILING_OPTIMAL) << "02398";
  VkImageCreateInfo info = *given;
  info.pNext = nullptr;
  info.usage |= VK_IMAGE_USAGE_TRANSFER_DST_BIT;
  if (isExternal) info.format = kRealFormat;
  const VkResult result = VKC_CALL(vkCreateImage)(device, &info, nullptr, image);
  if (result == VK_SUCCESS) externalImages[*image] = {info, isExternal};
  return result;
}

void destroyImage(VkDevice device, VkImage image, const VkAllocationCallbacks*) {
  externalImages.erase(image);
  VKC_CALL(vkDestroyImage)(device, image, nullptr);
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* given, const VkAllocationCallbacks*,
                  VkDeviceMemory* memory) {
  const auto* imported = linkOf<VkImportAndroidHardwareBufferInfoANDROID>(
      given->pNext, VK_STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID);
  if (!imported) return VKC_CALL(vkAllocateMemory)(device, given, nullptr, memory);
  const auto* dedicated = linkOf<VkMemoryDedicatedAllocateInfo>(
      given->pNext, VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO);
  if (!dedicated) return ADD_FAILURE() << "02384", VK_ERROR_UNKNOWN;
  ExternalImage& image = externalImages.at(dedicated->image);
  const AHardwareBuffer_Desc& description = imported->buffer->description;
  EXPECT_EQ(given->allocationSize, kAllocationSize) << "02383";
  EXPECT_EQ(given->memoryTypeIndex, kMemoryType) << "02385";
  EXPECT_EQ(image.info.format, imported->buffer->format) << "02387";
  EXPECT_EQ(std::tie(image.info.extent.width, image.info.extent.height, image.info.arrayLayers),
            std::tie(description.width, description.height, description.layers))
      << "02388";
  EXPECT_EQ(image.info.mipLevels, 1U) << "02586";

  VkMemoryRequirements needs;
  VKC_CALL(vkGetImageMemoryRequirements)(device, dedicated->image, &needs);
  const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size};
  if (const VkResult result = VKC_CALL(vkAllocateMemory)(device, &info, nullptr, memory)) {
    return result;
  }
  importedMemory[*memory] = image.buffer = imported->buffer;
  ++image.buffer->references;
  ++android->imports;
  return VK_SUCCESS;
}

void freeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks*) {
  if (const auto entry = importedMemory.extract(memory)) --entry.mapped()->references;
  VKC_CALL(vkFreeMemory)(device, memory, nullptr);
}

VkResult createConversion(VkDevice device, const VkSamplerYcbcrConversionCreateInfo* given,
                          const VkAllocationCallbacks*, VkSamplerYcbcrConversion* conversion) {
  VkSamplerYcbcrConversionCreateInfo info = *given;
  if (const uint64_t external = externalFormatOf(given->pNext)) {
    EXPECT_EQ(external, kExternalFormat) << "02400";
    EXPECT_EQ(info.format, VK_FORMAT_UNDEFINED) << "01904";
    EXPECT_EQ(info.xChromaOffset, VK_CHROMA_LOCATION_COSITED_EVEN) << "01652";
    EXPECT_EQ(info.chromaFilter, VK_FILTER_NEAREST) << "01657";
    info.pNext = nullptr;
    info.format = kRealFormat;
  }
  return VKC_CALL(vkCreateSamplerYcbcrConversion)(device, &info, nullptr, conversion);
}

VkResult createView(VkDevice device, const VkImageViewCreateInfo* given,
                    const VkAllocationCallbacks*, VkImageView* view) {
  VkImageViewCreateInfo info = *given;
  const auto image = externalImages.find(info.image);
  if (image != externalImages.end() && image->second.hasExternalFormat) {
    EXPECT_EQ(info.format, VK_FORMAT_UNDEFINED) << "02399";
    EXPECT_EQ(info.components.r | info.components.g | info.components.b, 0) << "02401";
    info.format = kRealFormat;
  }
  return VKC_CALL(vkCreateImageView)(device, &info, nullptr, view);
}

void recordBarrier(VkCommandBuffer commands, VkPipelineStageFlags before,
                   VkPipelineStageFlags after, VkDependencyFlags flags, uint32_t memoryCount,
                   const VkMemoryBarrier* memory, uint32_t bufferCount,
                   const VkBufferMemoryBarrier* buffers, uint32_t imageCount,
                   const VkImageMemoryBarrier* images) {
  const auto found = imageCount > 0 ? externalImages.find(images->image) : externalImages.end();
  if (found == externalImages.end()) {
    return VKC_CALL(vkCmdPipelineBarrier)(commands, before, after, flags, memoryCount, memory,
                                          bufferCount, buffers, imageCount, images);
  }
  AHardwareBuffer& buffer = *found->second.buffer;
  const bool acquires = images->srcQueueFamilyIndex == VK_QUEUE_FAMILY_FOREIGN_EXT;
  EXPECT_TRUE(acquires || images->dstQueueFamilyIndex == VK_QUEUE_FAMILY_FOREIGN_EXT);
  EXPECT_EQ(acquires ? images->dstQueueFamilyIndex : images->srcQueueFamilyIndex, 0U);
  EXPECT_EQ(acquires ? images->oldLayout : images->newLayout, VK_IMAGE_LAYOUT_GENERAL);
  buffer.isAcquired = acquires;
  if (!acquires) return;
  recordUpload(commands, buffer.pixels, images->image, buffer.format,
               {buffer.description.width, buffer.description.height}, images->newLayout);
}

VkResult importFence(VkDevice, const VkImportSemaphoreFdInfoKHR* info) {
  if (const VkResult result = injected("vkImportSemaphoreFdKHR")) return result;
  EXPECT_EQ(info->handleType, VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_SYNC_FD_BIT);
  EXPECT_EQ(info->flags, VK_SEMAPHORE_IMPORT_TEMPORARY_BIT) << "07307";
  EXPECT_EQ(close(info->fd), 0);
  semaphoreWithFence = info->semaphore;
  return VK_SUCCESS;
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* given, VkFence fence) {
  VkSubmitInfo info = *given;
  // Any other wait for that semaphore is one that nothing signals, which the validation layer sees.
  if (info.waitSemaphoreCount == 1 && info.pWaitSemaphores[0] == semaphoreWithFence) {
    info.waitSemaphoreCount = 0;
    semaphoreWithFence = VK_NULL_HANDLE;
    ++android->fencesAwaited;
  }
  return VKC_CALL(vkQueueSubmit)(queue, count, &info, fence);
}

PFN_vkVoidFunction deviceProcAddr(VkDevice device, const char* name);

PFN_vkVoidFunction replacementOf(const std::string& name) {
#define REPLACE(function, replacement) \
  if (name == #function) return reinterpret_cast<PFN_vkVoidFunction>(PFN_##function{replacement})
  REPLACE(vkAllocateMemory, allocate);
  REPLACE(vkCmdPipelineBarrier, recordBarrier);
  REPLACE(vkCreateDevice, createDevice);
  REPLACE(vkCreateImage, createImage);
  REPLACE(vkCreateImageView, createView);
  REPLACE(vkCreateSamplerYcbcrConversion, createConversion);
  REPLACE(vkDestroyImage, destroyImage);
  REPLACE(vkEnumerateDeviceExtensionProperties, listExtensions);
  REPLACE(vkFreeMemory, freeMemory);
  REPLACE(vkGetAndroidHardwareBufferPropertiesANDROID, examine);
  REPLACE(vkGetDeviceProcAddr, deviceProcAddr);
  REPLACE(vkImportSemaphoreFdKHR, importFence);
  REPLACE(vkQueueSubmit, submit);
  return nullptr;
}

PFN_vkVoidFunction deviceProcAddr(VkDevice device, const char* name) {
  const PFN_vkVoidFunction own = replacementOf(name);
  return own ? own : nextDeviceProcAddr(device, name);
}

PFN_vkVoidFunction instanceProcAddr(VkInstance instance, const char* name) {
  if (instance != theInstance && instance) {
    theInstance = instance;
    nextDeviceProcAddr = INSTANCE_CALL(vkGetDeviceProcAddr);
  }
  const PFN_vkVoidFunction own = replacementOf(name);
  return own ? own : nextInstanceProcAddr(instance, name);
}

}  // namespace

AndroidDriver::AndroidDriver(TestDriver& below) : below(below) {
  android = this;
  theInstance = VK_NULL_HANDLE;
  semaphoreWithFence = VK_NULL_HANDLE;
}

PFN_vkGetInstanceProcAddr AndroidDriver::entryPoint() {
  nextInstanceProcAddr = TestDriver::entryPoint();
  return instanceProcAddr;
}

PFN_vkVoidFunction AndroidDriver::find(const char* name) {
  return nextDeviceProcAddr(android->device, name);
}

void recordUpload(VkCommandBuffer commands, VkBuffer pixels, VkImage image, VkFormat format,
                  VkExtent2D extent, VkImageLayout layout) {
  const auto move = [&](VkImageLayout from, VkImageLayout to) {
    VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                    nullptr,
                                    VK_ACCESS_MEMORY_WRITE_BIT,
                                    VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                                    from,
                                    to};
    barrier.image = image;
    barrier.subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    VKC_CALL(vkCmdPipelineBarrier)
    (commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
     nullptr, 0, nullptr, 1, &barrier);
  };
  const bool hasPlanes = format == kRealFormat;
  VkBufferImageCopy planes[2] = {{0}, {VkDeviceSize{extent.width} * extent.height}};
  planes[0].imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};
  if (hasPlanes) planes[0].imageSubresource.aspectMask = VK_IMAGE_ASPECT_PLANE_0_BIT;
  planes[0].imageExtent = {extent.width, extent.height, 1};
  planes[1].imageSubresource = {VK_IMAGE_ASPECT_PLANE_1_BIT, 0, 0, 1};
  planes[1].imageExtent = {extent.width / 2, extent.height / 2, 1};
  move(VK_IMAGE_LAYOUT_UNDEFINED, VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL);
  VKC_CALL(vkCmdCopyBufferToImage)
  (commands, pixels, image, VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL, hasPlanes ? 2 : 1, planes);
  move(VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL, layout);
}

}  // namespace vkc::test
