// The calls for the app's own images and buffers. They check what Transfer takes on trust.
#include <algorithm>
#include <cinttypes>

#include "runtime-lite/camera/transfer.h"
#include "runtime-lite/src/arguments.h"

using namespace vkc::lite;
using vkc::vkb::Space;

namespace {

struct TargetFormat {
  VkFormat format;
  uint8_t channels;
  /// Of a channel. One byte is an integer, and more are floating.
  uint8_t bytes;
};

constexpr TargetFormat kTargetFormats[] = {{VK_FORMAT_R8_UNORM, 1, 1},
                                           {VK_FORMAT_R8_SRGB, 1, 1},
                                           {VK_FORMAT_R8_UINT, 1, 1},
                                           {VK_FORMAT_R8G8B8A8_UNORM, 4, 1},
                                           {VK_FORMAT_R8G8B8A8_SRGB, 4, 1},
                                           {VK_FORMAT_R8G8B8A8_UINT, 4, 1},
                                           {VK_FORMAT_B8G8R8A8_UNORM, 4, 1},
                                           {VK_FORMAT_B8G8R8A8_SRGB, 4, 1},
                                           {VK_FORMAT_B8G8R8A8_UINT, 4, 1},
                                           {VK_FORMAT_R16_SFLOAT, 1, 2},
                                           {VK_FORMAT_R32_SFLOAT, 1, 4},
                                           {VK_FORMAT_R16G16B16A16_SFLOAT, 4, 2},
                                           {VK_FORMAT_R32G32B32A32_SFLOAT, 4, 4}};

vkc_status readImage(const vkc_vulkan_image* given, vkc_vulkan_image& image) {
  VKC_TRY(readOptions(given, image));
  if (!image.image) return fail(VKC_ERROR_INVALID_ARGUMENT, "the VkImage is null");
  if (image.layout != VK_IMAGE_LAYOUT_UNDEFINED && image.layout != VK_IMAGE_LAYOUT_PREINITIALIZED) {
    return VKC_OK;
  }
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "an image cannot be left in the undefined or the preinitialized layout");
}

vkc_status findSourceFormat(const Context& context, VkFormat format, SourceFormat& result) {
  const std::optional<SourceFormat> known = SourceFormat::of(format);
  if (!known) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "an image of VkFormat %d cannot be an input; vkc/camera.h lists those that can",
                format);
  }
  if (known->isYuv && !context.capabilities.has(VKC_FEATURE_YCBCR)) {
    return fail(VKC_ERROR_UNSUPPORTED, "a YUV image needs a device with samplerYcbcrConversion");
  }
  const auto query = reinterpret_cast<PFN_vkGetPhysicalDeviceFormatProperties>(
      context.instance.vkGetInstanceProcAddr(context.instance.handle,
                                             "vkGetPhysicalDeviceFormatProperties"));
  VkFormatProperties properties = {};
  query(context.physicalDevice, format, &properties);
  result = *known;
  result.features = properties.optimalTilingFeatures;
  if (result.features & VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT) return VKC_OK;
  return fail(VKC_ERROR_UNSUPPORTED, "the GPU cannot sample an image of VkFormat %d", format);
}

/// Whether the two are the same but for dimensions of 1.
bool hasExtents(const vkc_tensor_info& tensor, std::initializer_list<int64_t> extents) {
  const int64_t* next = tensor.shape;
  const int64_t* end = next + tensor.rank;
  const auto counts = [](int64_t extent) { return extent != 1; };
  for (const int64_t extent : extents) {
    if (!counts(extent)) continue;
    next = std::find_if(next, end, counts);
    if (next == end || *next++ != extent) return false;
  }
  return std::none_of(next, end, counts);
}

vkc_status checkTarget(const vkc_tensor_info& output, const vkc_vulkan_image& image) {
  const TargetFormat* target =
      std::find_if(std::begin(kTargetFormats), std::end(kTargetFormats),
                   [&](const TargetFormat& each) { return each.format == image.format; });
  if (target == std::end(kTargetFormats)) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "an image of VkFormat %d cannot be an output; vkc/camera.h lists those that can",
                image.format);
  }
  const bool isByte = output.dtype == VKC_DTYPE_UINT8 || output.dtype == VKC_DTYPE_BOOL;
  if (output.gpu_element_size != target->bytes ||
      !(target->bytes == 1 ? isByte : isFloating(output.dtype))) {
    constexpr const char* kWanted[] = {"uint8 under --narrow-io", "float16 under --narrow-io",
                                       "float32"};
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "output '%s' is %s in %u bytes, but an image of VkFormat %d takes %s", output.name,
                nameOf(output.dtype), output.gpu_element_size, image.format,
                kWanted[target->bytes / 2]);
  }
  if (output.element_count > 0 &&
      hasExtents(output, {image.height, image.width, target->channels})) {
    return VKC_OK;
  }
  Text shape;
  for (uint32_t i = 0; i < output.rank; ++i) {
    shape.separate(", ").append("%" PRId64, output.shape[i]);
  }
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "output '%s' has shape [%s], but the image takes [%u, %u, %u]", output.name,
              shape.str(), image.height, image.width, target->channels);
}

vkc_status copyRows(Method& method, Space space, uint32_t index, const vkc_tensor_info& tensor,
                    const VkDescriptorBufferInfo& buffer, Rows rows,
                    const vkc_vulkan_semaphores* wait, const vkc_vulkan_semaphores* signal) {
  if (!buffer.buffer || buffer.range == VK_WHOLE_SIZE) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the rows of '%s' need a buffer and a stated range",
                tensor.name);
  }
  const vkc_dtype stored = tensor.gpu_element_size < 4 ? tensor.dtype : VKC_DTYPE_INT32;
  size_t count = 0;
  VKC_TRY(countRows(tensor, stored, rows, buffer.range, count));
  Transfer* transfer = nullptr;
  VKC_TRY(Transfer::of(method, space, index, transfer));
  return transfer->copyRows(buffer, rows, count, wait, signal);
}

}  // namespace

vkc_status vkc_method_set_vulkan_image(vkc_method* method, uint32_t index,
                                       const vkc_vulkan_image* image,
                                       const vkc_vulkan_semaphores* wait) {
  VKC_NEED(method && image);
  Method& self = *static_cast<Method*>(method);
  vkc_vulkan_image given = {};
  VKC_TRY(readImage(image, given));
  Source source = {given.image,
                   {},
                   given.layout,
                   VK_QUEUE_FAMILY_IGNORED,
                   {sizeof(vkc_image), VKC_IMAGE_RGBA, given.width, given.height, given.color_space,
                    given.rotation, given.mirror}};
  VKC_TRY(checkSource(self, index, source.picture));
  VKC_TRY(findSourceFormat(self.model().context(), given.format, source.format));
  Transfer* transfer = nullptr;
  VKC_TRY(Transfer::of(self, Space::Input, index, transfer));
  return transfer->copyFrom(source, wait);
}

vkc_status vkc_method_get_vulkan_image(vkc_method* method, uint32_t index,
                                       const vkc_vulkan_image* image,
                                       const vkc_vulkan_semaphores* wait,
                                       const vkc_vulkan_semaphores* signal) {
  VKC_NEED(method && image);
  Method& self = *static_cast<Method*>(method);
  vkc_vulkan_image given = {};
  VKC_TRY(readImage(image, given));
  VKC_TRY(self.checkReadable(index));
  VKC_TRY(checkTarget(self.shapes().outputs()[index], given));
  Transfer* transfer = nullptr;
  VKC_TRY(Transfer::of(self, Space::Output, index, transfer));
  return transfer->copyTo(given, wait, signal);
}

vkc_status vkc_method_set_vulkan_rows(vkc_method* method, uint32_t index,
                                      const VkDescriptorBufferInfo* buffer, size_t row_bytes,
                                      size_t row_stride, const vkc_vulkan_semaphores* wait) {
  VKC_NEED(method && buffer);
  Method& self = *static_cast<Method*>(method);
  uint8_t* data = nullptr;
  VKC_TRY(self.writableInput(index, data));
  const vkc_tensor_info& input = self.shapes().inputs()[index];
  for (const vkc::vkb::Symbol* symbol : *self.signature().symbols()) {
    if (!symbol->from_data() || symbol->input() != index) continue;
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "input '%s' decides a size, so it must be set from the host", input.name);
  }
  return copyRows(self, Space::Input, index, input, *buffer, {row_bytes, row_stride}, wait,
                  nullptr);
}

vkc_status vkc_method_get_vulkan_rows(vkc_method* method, uint32_t index,
                                      const VkDescriptorBufferInfo* buffer, size_t row_bytes,
                                      size_t row_stride, const vkc_vulkan_semaphores* wait,
                                      const vkc_vulkan_semaphores* signal) {
  VKC_NEED(method && buffer);
  Method& self = *static_cast<Method*>(method);
  VKC_TRY(self.checkReadable(index));
  return copyRows(self, Space::Output, index, self.shapes().outputs()[index], *buffer,
                  {row_bytes, row_stride}, wait, signal);
}
