// Imports Android's hardware buffers as images, and their sync files as a semaphore.
#include <android/hardware_buffer.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime-lite/camera/transfer.h"
#include "runtime-lite/src/arguments.h"

// It needs Vulkan's other headers to have come first.
#include <vulkan/vulkan_android.h>

namespace vkc::lite {
namespace {

constexpr size_t kKeptImports = 8;

/// A buffer as an image. Its memory holds a reference, so no other buffer can take its address.
class Import {
 public:
  explicit Import(const Context& context) : context_(context) {}
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() {
    if (image) context_.vk.vkDestroyImage(context_.device, image, nullptr);
    if (memory_) context_.vk.vkFreeMemory(context_.device, memory_, nullptr);
  }

  vkc_status create(AHardwareBuffer* source, const AHardwareBuffer_Desc& description) {
    buffer = source;
    VkAndroidHardwareBufferFormatPropertiesANDROID formats = {
        VK_STRUCTURE_TYPE_ANDROID_HARDWARE_BUFFER_FORMAT_PROPERTIES_ANDROID};
    VkAndroidHardwareBufferPropertiesANDROID properties = {
        VK_STRUCTURE_TYPE_ANDROID_HARDWARE_BUFFER_PROPERTIES_ANDROID, &formats};
    const auto query = reinterpret_cast<PFN_vkGetAndroidHardwareBufferPropertiesANDROID>(
        context_.instance.vkGetDeviceProcAddr(context_.device,
                                              "vkGetAndroidHardwareBufferPropertiesANDROID"));
    if (!query) return fail(VKC_ERROR_UNSUPPORTED, "the device cannot import hardware buffers");
    VKC_TRY(check(query(context_.device, buffer, &properties), "examine a hardware buffer"));
    format = SourceFormat::of(formats.format)
                 .value_or(SourceFormat{
                     VK_FORMAT_UNDEFINED, formats.externalFormat,
                     formats.suggestedYcbcrModel != VK_SAMPLER_YCBCR_MODEL_CONVERSION_RGB_IDENTITY,
                     0, formats.samplerYcbcrConversionComponents});
    format.features = formats.formatFeatures;
    if ((format.format == VK_FORMAT_UNDEFINED && format.external == 0) ||
        properties.memoryTypeBits == 0) {
      return fail(VKC_ERROR_UNSUPPORTED, "the GPU cannot read a hardware buffer of format 0x%x",
                  description.format);
    }
    VKC_TRY(createImage(description));
    return bindMemory(properties);
  }

  AHardwareBuffer* buffer = nullptr;
  SourceFormat format;
  VkImage image = VK_NULL_HANDLE;

 private:
  vkc_status createImage(const AHardwareBuffer_Desc& description) {
    const VkExternalFormatANDROID external = {VK_STRUCTURE_TYPE_EXTERNAL_FORMAT_ANDROID, nullptr,
                                              format.external};
    const VkExternalMemoryImageCreateInfo handles = {
        VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO, &external,
        VK_EXTERNAL_MEMORY_HANDLE_TYPE_ANDROID_HARDWARE_BUFFER_BIT_ANDROID};
    VkImageCreateInfo info = {VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, &handles};
    info.imageType = VK_IMAGE_TYPE_2D;
    info.format = format.format;
    info.extent = {description.width, description.height, 1};
    info.mipLevels = info.arrayLayers = 1;
    info.samples = VK_SAMPLE_COUNT_1_BIT;
    info.tiling = VK_IMAGE_TILING_OPTIMAL;
    info.usage = VK_IMAGE_USAGE_SAMPLED_BIT;
    return context_.make(context_.vk.vkCreateImage, info, image, "create an image");
  }

  vkc_status bindMemory(const VkAndroidHardwareBufferPropertiesANDROID& properties) {
    const VkImportAndroidHardwareBufferInfoANDROID imported = {
        VK_STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID, nullptr, buffer};
    const VkMemoryDedicatedAllocateInfo dedicated = {
        VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, &imported, image};
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &dedicated,
                                 properties.allocationSize};
    while ((properties.memoryTypeBits >> info.memoryTypeIndex & 1) == 0) ++info.memoryTypeIndex;
    VKC_TRY(context_.make(context_.vk.vkAllocateMemory, info, memory_, "import a hardware buffer"));
    return check(context_.vk.vkBindImageMemory(context_.device, image, memory_, 0), "bind memory");
  }

  const Context& context_;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
};

/// Those of one input. None may be in use during a call.
class Imports : public Method::Attachment {
 public:
  explicit Imports(const Context& context) : context_(context) {}
  Imports(const Imports&) = delete;
  Imports& operator=(const Imports&) = delete;
  ~Imports() override {
    if (semaphore) context_.vk.vkDestroySemaphore(context_.device, semaphore, nullptr);
  }

  vkc_status find(AHardwareBuffer* buffer, const AHardwareBuffer_Desc& description,
                  const Import*& found) {
    for (const std::unique_ptr<Import>& kept : kept_) {
      found = kept.get();
      if (kept && kept->buffer == buffer) return VKC_OK;
    }
    std::unique_ptr<Import> added;
    VKC_TRY(make(added, context_));
    VKC_TRY(added->create(buffer, description));
    found = added.get();
    kept_[count_++ % kKeptImports] = std::move(added);
    return VKC_OK;
  }

  /// Makes `semaphore` stand for the sync file, for one wait.
  vkc_status importFence(int descriptor) {
    const VkSemaphoreCreateInfo semaphoreInfo = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO};
    if (!semaphore) {
      VKC_TRY(context_.make(context_.vk.vkCreateSemaphore, semaphoreInfo, semaphore,
                            "create a semaphore"));
    }
    // The driver takes over the descriptor, but only if it succeeds.
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "cannot use the fence %d: %s", descriptor,
                  std::strerror(errno));
    }
    const VkImportSemaphoreFdInfoKHR info = {VK_STRUCTURE_TYPE_IMPORT_SEMAPHORE_FD_INFO_KHR,
                                             nullptr,
                                             semaphore,
                                             VK_SEMAPHORE_IMPORT_TEMPORARY_BIT,
                                             VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_SYNC_FD_BIT,
                                             copy};
    const VkResult result = context_.vk.vkImportSemaphoreFdKHR(context_.device, &info);
    if (result != VK_SUCCESS) close(copy);
    if (result != VK_ERROR_INVALID_EXTERNAL_HANDLE) return check(result, "import a fence");
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the fence %d is not a sync file", descriptor);
  }

  VkSemaphore semaphore = VK_NULL_HANDLE;

 private:
  const Context& context_;
  std::unique_ptr<Import> kept_[kKeptImports];
  size_t count_ = 0;
};

vkc_status checkUsage(const AHardwareBuffer_Desc& description) {
  if ((description.usage & AHARDWAREBUFFER_USAGE_GPU_SAMPLED_IMAGE) == 0) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "the hardware buffer lacks USAGE_GPU_SAMPLED_IMAGE; ask the image reader for it");
  }
  constexpr uint64_t kRefused =
      AHARDWAREBUFFER_USAGE_PROTECTED_CONTENT | AHARDWAREBUFFER_USAGE_GPU_MIPMAP_COMPLETE;
  if ((description.usage & kRefused) == 0 && description.layers == 1) return VKC_OK;
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "the hardware buffer is protected, or has several layers or levels");
}

vkc_status setHardwareBuffer(Method& method, uint32_t index, const vkc_hardware_buffer& given,
                             int fence) {
  const Context& context = method.model().context();
  if (!context.capabilities.has(VKC_FEATURE_HARDWARE_BUFFER | VKC_FEATURE_YCBCR)) {
    return fail(VKC_ERROR_UNSUPPORTED,
                "a hardware buffer needs a device with VKC_FEATURE_HARDWARE_BUFFER and "
                "VKC_FEATURE_YCBCR; copy the frame with vkc_method_set_image instead");
  }
  AHardwareBuffer_Desc description = {};
  AHardwareBuffer_describe(given.buffer, &description);
  VKC_TRY(checkUsage(description));
  const vkc_image picture = {sizeof picture,     VKC_IMAGE_RGBA,    description.width,
                             description.height, given.color_space, given.rotation,
                             given.mirror};
  VKC_TRY(checkSource(method, index, picture));

  Transfer* transfer = nullptr;
  VKC_TRY(Transfer::of(method, vkb::Space::Input, index, transfer));
  if (!transfer->imports) {
    std::unique_ptr<Imports> created;
    VKC_TRY(make(created, context));
    transfer->imports = std::move(created);
  }
  auto& imports = static_cast<Imports&>(*transfer->imports);
  const Import* found = nullptr;
  VKC_TRY(imports.find(given.buffer, description, found));
  if (fence >= 0) VKC_TRY(imports.importFence(fence));
  const vkc_vulkan_semaphores wait = {fence >= 0 ? 1U : 0U, &imports.semaphore};
  // What is not Vulkan uses the general layout. Coming from the undefined one may lose the pixels.
  return transfer->copyFrom(
      {found->image, found->format, VK_IMAGE_LAYOUT_GENERAL, VK_QUEUE_FAMILY_FOREIGN_EXT, picture},
      &wait);
}

}  // namespace
}  // namespace vkc::lite

using namespace vkc::lite;

vkc_status vkc_method_set_hardware_buffer(vkc_method* method, uint32_t index,
                                          const vkc_hardware_buffer* buffer, int fence_fd) {
  VKC_NEED(method && buffer);
  vkc_hardware_buffer given = {};
  VKC_TRY(readOptions(buffer, given));
  VKC_NEED(given.buffer);
  return setHardwareBuffer(*static_cast<Method*>(method), index, given, fence_fd);
}
