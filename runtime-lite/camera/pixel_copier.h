// The pipeline that copies an image of one format into an image input. A YCbCr conversion is part
// of a pipeline, which is why the bundle's own shaders cannot read such an image.
#pragma once

#include <optional>

#include "runtime-lite/src/commands.h"

namespace vkc::lite {

struct SourceFormat {
  /// VK_FORMAT_UNDEFINED with an `external` format, which only the Android driver knows.
  VkFormat format = VK_FORMAT_UNDEFINED;
  uint64_t external = 0;
  bool isYuv = false;
  VkFormatFeatureFlags features = 0;
  VkComponentMapping components = {};

  /// Absent unless it is one of those that vkc_method_set_vulkan_image lists.
  static std::optional<SourceFormat> of(VkFormat format);
  bool needsConversion() const { return isYuv || external != 0; }
};

class PixelCopier {
 public:
  PixelCopier(const Context& context, const SourceFormat& format)
      : context_(context), format_(format) {}
  PixelCopier(const PixelCopier&) = delete;
  PixelCopier& operator=(const PixelCopier&) = delete;
  ~PixelCopier();

  [[nodiscard]] vkc_status create();
  bool reads(const SourceFormat& format) const;

  /// Records the copy of `image`, in the layout for shaders to read, to just after the header. The
  /// last one must have finished. YUV arrives unconverted, as the bytes V, Y and U.
  [[nodiscard]] vkc_status record(const Commands& commands, VkImage image, VkExtent2D extent,
                                  const VkDescriptorBufferInfo& input);

 private:
  vkc_status createSampler();
  vkc_status createDescriptors();
  vkc_status createPipeline();
  vkc_status replaceView(VkImage image);

  const Context& context_;
  const SourceFormat format_;
  VkSamplerYcbcrConversionInfo conversion_ = {VK_STRUCTURE_TYPE_SAMPLER_YCBCR_CONVERSION_INFO};
  VkSampler sampler_ = VK_NULL_HANDLE;
  VkDescriptorSetLayout setLayout_ = VK_NULL_HANDLE;
  VkDescriptorPool pool_ = VK_NULL_HANDLE;
  VkDescriptorSet set_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  VkPipeline pipeline_ = VK_NULL_HANDLE;
  VkImageView view_ = VK_NULL_HANDLE;
};

}  // namespace vkc::lite
