#include "runtime-lite/camera/pixel_copier.h"

#include <vulkan/vulkan_android.h>

#include <cstring>

#include "schema/image_header.h"

namespace vkc::lite {
namespace {

#include "copy_pixels.inc"

constexpr uint32_t kWorkgroupSize = 64;
/// An image of several planes takes a descriptor for each, and Vulkan 1.1 cannot say how many an
/// external format has.
constexpr uint32_t kMostPlaneDescriptors = 8;

struct PushConstants {
  VkExtent2D extent;
  uint32_t firstWord;
};

}  // namespace

std::optional<SourceFormat> SourceFormat::of(VkFormat format) {
  switch (format) {
    case VK_FORMAT_R8G8B8A8_UNORM:
    case VK_FORMAT_B8G8R8A8_UNORM:
    case VK_FORMAT_R8G8B8_UNORM:
    case VK_FORMAT_R5G6B5_UNORM_PACK16:
    case VK_FORMAT_A2B10G10R10_UNORM_PACK32:
    case VK_FORMAT_R16G16B16A16_SFLOAT:
      return SourceFormat{format};
    case VK_FORMAT_G8_B8R8_2PLANE_420_UNORM:
    case VK_FORMAT_G8_B8_R8_3PLANE_420_UNORM:
      return SourceFormat{format, 0, /*isYuv=*/true};
    default:
      return std::nullopt;
  }
}

PixelCopier::~PixelCopier() {
  const DeviceFunctions& vk = context_.vk;
  VkDevice device = context_.device;
  if (view_) vk.vkDestroyImageView(device, view_, nullptr);
  if (pipeline_) vk.vkDestroyPipeline(device, pipeline_, nullptr);
  if (layout_) vk.vkDestroyPipelineLayout(device, layout_, nullptr);
  if (pool_) vk.vkDestroyDescriptorPool(device, pool_, nullptr);
  if (setLayout_) vk.vkDestroyDescriptorSetLayout(device, setLayout_, nullptr);
  if (sampler_) vk.vkDestroySampler(device, sampler_, nullptr);
  if (conversion_.conversion) {
    vk.vkDestroySamplerYcbcrConversion(device, conversion_.conversion, nullptr);
  }
}

vkc_status PixelCopier::create() {
  VKC_TRY(createSampler());
  VKC_TRY(createDescriptors());
  return createPipeline();
}

bool PixelCopier::reads(const SourceFormat& format) const {
  return format.format == format_.format && format.external == format_.external &&
         std::memcmp(&format.components, &format_.components, sizeof format.components) == 0;
}

vkc_status PixelCopier::createSampler() {
  VkSamplerCreateInfo nearest = {VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO};
  nearest.addressModeU = nearest.addressModeV = nearest.addressModeW =
      VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE;
  if (format_.needsConversion()) {
    const VkExternalFormatANDROID external = {VK_STRUCTURE_TYPE_EXTERNAL_FORMAT_ANDROID, nullptr,
                                              format_.external};
    VkSamplerYcbcrConversionCreateInfo info = {
        VK_STRUCTURE_TYPE_SAMPLER_YCBCR_CONVERSION_CREATE_INFO,
        format_.external != 0 ? &external : nullptr, format_.format};
    // The model's shader converts the colours, in the same way as for a frame in memory.
    info.ycbcrModel = VK_SAMPLER_YCBCR_MODEL_CONVERSION_RGB_IDENTITY;
    info.ycbcrRange = VK_SAMPLER_YCBCR_RANGE_ITU_FULL;
    info.components = format_.components;
    info.xChromaOffset = info.yChromaOffset =
        (format_.features & VK_FORMAT_FEATURE_MIDPOINT_CHROMA_SAMPLES_BIT) != 0
            ? VK_CHROMA_LOCATION_MIDPOINT
            : VK_CHROMA_LOCATION_COSITED_EVEN;
    info.chromaFilter = VK_FILTER_NEAREST;
    VKC_TRY(context_.make(context_.vk.vkCreateSamplerYcbcrConversion, info, conversion_.conversion,
                          "create a YCbCr conversion"));
    nearest.pNext = &conversion_;
  }
  return context_.make(context_.vk.vkCreateSampler, nearest, sampler_, "create a sampler");
}

vkc_status PixelCopier::createDescriptors() {
  const DeviceFunctions& vk = context_.vk;
  const VkDescriptorSetLayoutBinding bindings[] = {
      {0, VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, 1, VK_SHADER_STAGE_COMPUTE_BIT, &sampler_},
      {1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT}};
  const VkDescriptorSetLayoutCreateInfo layoutInfo = {
      VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0, 2, bindings};
  VKC_TRY(context_.make(vk.vkCreateDescriptorSetLayout, layoutInfo, setLayout_,
                        "create a descriptor layout"));
  // Mali has run out of a pool that was sized exactly.
  const VkDescriptorPoolSize sizes[] = {{bindings[0].descriptorType, kMostPlaneDescriptors},
                                        {bindings[1].descriptorType, 2}};
  const VkDescriptorPoolCreateInfo poolInfo = {
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, 1, 2, sizes};
  VKC_TRY(context_.make(vk.vkCreateDescriptorPool, poolInfo, pool_, "create a descriptor pool"));
  const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                            pool_, 1, &setLayout_};
  return check(vk.vkAllocateDescriptorSets(context_.device, &info, &set_),
               "allocate a descriptor set");
}

vkc_status PixelCopier::createPipeline() {
  const DeviceFunctions& vk = context_.vk;
  const VkPushConstantRange constants = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(PushConstants)};
  const VkPipelineLayoutCreateInfo layoutInfo = {
      VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1, &setLayout_, 1, &constants};
  VKC_TRY(
      context_.make(vk.vkCreatePipelineLayout, layoutInfo, layout_, "create a pipeline layout"));

  VkComputePipelineCreateInfo info = {VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO};
  info.layout = layout_;
  return context_.compile(info, kCopyPixels, sizeof kCopyPixels, VK_NULL_HANDLE, pipeline_,
                          "compile the copy of an image");
}

/// A view cannot be kept for its image: the app may since have made another with the same handle.
vkc_status PixelCopier::replaceView(VkImage image) {
  if (view_) context_.vk.vkDestroyImageView(context_.device, view_, nullptr);
  view_ = VK_NULL_HANDLE;
  VkImageViewCreateInfo info = {VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO};
  info.pNext = conversion_.conversion ? &conversion_ : nullptr;
  info.image = image;
  info.viewType = VK_IMAGE_VIEW_TYPE_2D;
  info.format = format_.format;
  info.subresourceRange = kWholeImage;
  return context_.make(context_.vk.vkCreateImageView, info, view_, "create an image view");
}

vkc_status PixelCopier::record(const Commands& commands, VkImage image, VkExtent2D extent,
                               const VkDescriptorBufferInfo& input) {
  const DeviceFunctions& vk = context_.vk;
  VKC_TRY(replaceView(image));
  const VkDescriptorImageInfo source = {VK_NULL_HANDLE, view_,
                                        VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL};
  const VkWriteDescriptorSet writes[] = {
      {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set_, 0, 0, 1,
       VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, &source},
      {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set_, 1, 0, 1,
       VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, nullptr, &input}};
  vk.vkUpdateDescriptorSets(context_.device, 2, writes, 0, nullptr);

  VkCommandBuffer buffer = commands.current();
  const PushConstants constants = {extent, sizeof(vkb::ImageHeader) / sizeof(uint32_t)};
  vk.vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_);
  vk.vkCmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, layout_, 0, 1, &set_, 0,
                             nullptr);
  vk.vkCmdPushConstants(buffer, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants,
                        &constants);
  vk.vkCmdDispatch(buffer, (extent.width + kWorkgroupSize - 1) / kWorkgroupSize, extent.height, 1);
  return VKC_OK;
}

}  // namespace vkc::lite
