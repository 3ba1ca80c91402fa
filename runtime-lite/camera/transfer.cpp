#include "runtime-lite/camera/transfer.h"

#include "runtime-lite/src/image.h"

namespace vkc::lite {
namespace {

struct Transfers : Method::Attachment {
  /// For each input and then each output; null until it is used.
  Array<std::unique_ptr<Transfer>> ports;
};

constexpr Scope kCopies = kShaders | kTransfers;

vkb::ImageHeader headerOfCopy(const Source& source) {
  vkc_image picture = source.picture;
  picture.format = source.format.isYuv ? VKC_IMAGE_YUV420 : VKC_IMAGE_RGBA;
  SamplePlace places[3];
  for (uint32_t i = 0; i < 3; ++i) {
    places[i] = {source.format.isYuv ? (i + 1) % 3 : i, 4, 4 * picture.width, 0};
  }
  return headerOf(picture, places);
}

}  // namespace

vkc_status checkSource(const Method& method, uint32_t index, const vkc_image& picture) {
  uint8_t* data = nullptr;
  size_t capacity = 0;
  VKC_TRY(writableImage(method, index, data, capacity));
  VKC_TRY(checkImage(picture));
  return checkRoom(picture, uint64_t{4} * picture.width * picture.height, capacity);
}

vkc_status Transfer::of(Method& method, vkb::Space space, uint32_t port, Transfer*& transfer) {
  const size_t inputs = method.shapes().inputs().size();
  if (!method.attachment()) {
    std::unique_ptr<Transfers> transfers;
    VKC_TRY(make(transfers));
    VKC_TRY(transfers->ports.allocate(inputs + method.shapes().outputs().size()));
    method.attachment() = std::move(transfers);
  }
  std::unique_ptr<Transfer>& slot = static_cast<Transfers&>(*method.attachment())
                                        .ports[space == vkb::Space::Input ? port : inputs + port];
  if (!slot) VKC_TRY(make(slot, method, space, port));
  transfer = slot.get();
  return slot->commands_ && slot->commands_->pending() ? slot->commands_->wait() : VKC_OK;
}

vkc_status Transfer::begin() {
  if (!commands_) {
    std::unique_ptr<Commands> commands;
    VKC_TRY(make(commands, context_));
    VKC_TRY(commands->create(1));
    commands_ = std::move(commands);
  }
  VKC_TRY(commands_->clear());
  VKC_TRY(commands_->begin());
  commands_->barrier(kAnyCommand, kCopies);
  return VKC_OK;
}

vkc_status Transfer::submit(const vkc_vulkan_semaphores* wait,
                            const vkc_vulkan_semaphores* signal) {
  commands_->barrier(kCopies, kAnyCommand | kHost);
  VKC_TRY(commands_->end());
  const vkc_vulkan_semaphores none = {};
  VKC_TRY(commands_->submit(wait ? *wait : none, signal ? *signal : none));
  if (space_ == vkb::Space::Input) method_.markInputSet(port_);
  return VKC_OK;
}

void Transfer::moveImage(VkImage image, VkImageLayout from, VkImageLayout to, uint32_t fromFamily,
                         uint32_t toFamily) const {
  const VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                        nullptr,
                                        kAnyCommand.accesses,
                                        kAnyCommand.accesses,
                                        from,
                                        to,
                                        fromFamily,
                                        toFamily,
                                        image,
                                        kWholeImage};
  context_.vk.vkCmdPipelineBarrier(commands_->current(), kAnyCommand.stages, kAnyCommand.stages, 0,
                                   0, nullptr, 0, nullptr, 1, &barrier);
}

vkc_status Transfer::copyFrom(const Source& source, const vkc_vulkan_semaphores* wait) {
  if (!copier_ || !copier_->reads(source.format)) {
    std::unique_ptr<PixelCopier> copier;
    VKC_TRY(make(copier, context_, source.format));
    VKC_TRY(copier->create());
    copier_ = std::move(copier);
  }
  VKC_TRY(begin());
  const vkb::ImageHeader header = headerOfCopy(source);
  context_.vk.vkCmdUpdateBuffer(commands_->current(), range().buffer, range().offset, sizeof header,
                                &header);
  // The shader's descriptor covers the header too.
  commands_->barrier(kTransfers, kShaders);

  constexpr VkImageLayout kRead = VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL;
  const uint32_t ours =
      source.owner == VK_QUEUE_FAMILY_IGNORED ? VK_QUEUE_FAMILY_IGNORED : context_.queueFamily;
  moveImage(source.image, source.layout, kRead, source.owner, ours);
  VKC_TRY(copier_->record(*commands_, source.image, {source.picture.width, source.picture.height},
                          range()));
  moveImage(source.image, kRead, source.layout, ours, source.owner);
  return submit(wait, nullptr);
}

vkc_status Transfer::copyTo(const vkc_vulkan_image& image, const vkc_vulkan_semaphores* wait,
                            const vkc_vulkan_semaphores* signal) {
  constexpr VkImageLayout kWritten = VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;
  VKC_TRY(begin());
  moveImage(image.image, VK_IMAGE_LAYOUT_UNDEFINED, kWritten);
  VkBufferImageCopy region = {range().offset};
  region.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};
  region.imageExtent = {image.width, image.height, 1};
  context_.vk.vkCmdCopyBufferToImage(commands_->current(), range().buffer, image.image, kWritten, 1,
                                     &region);
  moveImage(image.image, kWritten, image.layout);
  return submit(wait, signal);
}

vkc_status Transfer::copyRows(const VkDescriptorBufferInfo& buffer, Rows rows, size_t count,
                              const vkc_vulkan_semaphores* wait,
                              const vkc_vulkan_semaphores* signal) {
  Array<VkBufferCopy> regions;
  VKC_TRY(regions.allocate(count));
  const bool isInput = space_ == vkb::Space::Input;
  const VkDescriptorBufferInfo own = range();
  for (size_t row = 0; row < count; ++row) {
    const uint64_t padded = buffer.offset + uint64_t{row} * rows.stride;
    const uint64_t dense = own.offset + uint64_t{row} * rows.bytes;
    regions[row] = {isInput ? padded : dense, isInput ? dense : padded, rows.bytes};
  }
  VKC_TRY(begin());
  if (count > 0) {
    context_.vk.vkCmdCopyBuffer(commands_->current(), isInput ? buffer.buffer : own.buffer,
                                isInput ? own.buffer : buffer.buffer, static_cast<uint32_t>(count),
                                regions.data());
  }
  return submit(wait, signal);
}

}  // namespace vkc::lite
