// The copies that the GPU makes to one input of a method, or from one output.
#pragma once

#include "runtime-lite/camera/pixel_copier.h"
#include "runtime-lite/src/model.h"
#include "vkc/camera.h"

namespace vkc::lite {

/// An image to be copied into an image input.
struct Source {
  VkImage image;
  SourceFormat format;
  VkImageLayout layout;
  /// The queue family that has it before and after; VK_QUEUE_FAMILY_IGNORED for the context's.
  uint32_t owner;
  /// Its size, colour space and rotation.
  vkc_image picture;
};

class Transfer {
 public:
  /// Gives the transfer of `port`, an input or an output of `method`, once its last copy is done.
  [[nodiscard]] static vkc_status of(Method& method, vkb::Space space, uint32_t port,
                                     Transfer*& transfer);

  Transfer(Method& method, vkb::Space space, uint32_t port)
      : method_(method), context_(method.model().context()), space_(space), port_(port) {}

  // Each of these records a copy and submits it. The caller has checked that it fits.
  [[nodiscard]] vkc_status copyFrom(const Source& source, const vkc_vulkan_semaphores* wait);
  [[nodiscard]] vkc_status copyTo(const vkc_vulkan_image& image, const vkc_vulkan_semaphores* wait,
                                  const vkc_vulkan_semaphores* signal);
  [[nodiscard]] vkc_status copyRows(const VkDescriptorBufferInfo& buffer, Rows rows, size_t count,
                                    const vkc_vulkan_semaphores* wait,
                                    const vkc_vulkan_semaphores* signal);

  /// For hardware_buffer.cpp to keep its imports in.
  std::unique_ptr<Method::Attachment> imports;

 private:
  VkDescriptorBufferInfo range() const { return method_.rangeOf({space_, port_, 0, 0}); }
  vkc_status begin();
  vkc_status submit(const vkc_vulkan_semaphores* wait, const vkc_vulkan_semaphores* signal);
  void moveImage(VkImage image, VkImageLayout from, VkImageLayout to,
                 uint32_t fromFamily = VK_QUEUE_FAMILY_IGNORED,
                 uint32_t toFamily = VK_QUEUE_FAMILY_IGNORED) const;

  Method& method_;
  Context& context_;
  const vkb::Space space_;
  const uint32_t port_;
  std::unique_ptr<PixelCopier> copier_;
  /// It is last, since it waits for the copy that uses the others.
  std::unique_ptr<Commands> commands_;
};

/// Fails unless `picture`, at a word a pixel, may go into the input now.
[[nodiscard]] vkc_status checkSource(const Method& method, uint32_t index,
                                     const vkc_image& picture);

}  // namespace vkc::lite
