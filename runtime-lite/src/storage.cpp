#include "runtime-lite/src/storage.h"

#include <algorithm>
#include <cstring>

namespace vkc::lite {
namespace {

/// A read from the file goes through this much ordinary memory, since not every system lets the
/// kernel write to memory that a driver has mapped.
constexpr size_t kBounceBytes = 128 << 10;

/// Copies blobs to the GPU through a small buffer, and submits whenever that is full.
class Uploader {
 public:
  Uploader(Context& context, const Bundle& bundle, LoadProgress* progress)
      : vk_(context.vk),
        bundle_(bundle),
        progress_(progress),
        staging_(context, Access::HostReads),
        commands_(context) {}

  /// `totalBytes` is about how much will be copied.
  vkc_status create(uint64_t totalBytes) {
    totalBytes_ = totalBytes;
    if (totalBytes > 0) {
      VKC_TRY(bounce_.allocate(kBounceBytes));
      VKC_TRY(staging_.reserve(1));
      VKC_TRY(staging_.addBuffer(std::min(totalBytes, kPieceBytes), 0));
      VKC_TRY(staging_.commit());
    }
    VKC_TRY(commands_.create(1));
    return begin();
  }

  const Commands& commands() const { return commands_; }

  vkc_status copy(const vkb::Upload& upload, VkBuffer buffer) {
    for (uint64_t done = 0, size = 0; done < upload.data().size(); done += size) {
      VkBufferCopy region = {0, upload.offset() + done};
      VKC_TRY(stage(upload.data(), done, 1, region.srcOffset, size));
      region.size = size;
      vk_.vkCmdCopyBuffer(commands_.current(), staging_[0].buffer, buffer, 1, &region);
    }
    return VKC_OK;
  }

  vkc_status copy(const vkb::Image& source, VkImage image) {
    const uint64_t rowBytes = uint64_t{source.width()} * texelBytes(source.format());
    for (uint64_t done = 0, size = 0; done < source.data()->size(); done += size) {
      VkBufferImageCopy region = {};
      VKC_TRY(stage(*source.data(), done, rowBytes, region.bufferOffset, size));
      region.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};
      region.imageOffset.y = static_cast<int32_t>(done / rowBytes);
      region.imageExtent = {source.width(), static_cast<uint32_t>(size / rowBytes), 1};
      vk_.vkCmdCopyBufferToImage(commands_.current(), staging_[0].buffer, image,
                                 VK_IMAGE_LAYOUT_GENERAL, 1, &region);
    }
    return VKC_OK;
  }

  vkc_status finish() {
    VKC_TRY(commands_.end());
    VKC_TRY(staging_.flush());
    VKC_TRY(commands_.submit());
    return commands_.wait();
  }

 private:
  vkc_status begin() {
    used_ = 0;
    VKC_TRY(commands_.begin());
    commands_.barrier(kShaders | kTransfers, kTransfers);
    return VKC_OK;
  }

  /// Stages as many whole units of `blob`, from `from` on, as there is room for.
  vkc_status stage(const vkb::Blob& blob, uint64_t from, uint64_t unit, uint64_t& offset,
                   uint64_t& size) {
    if (used_ + unit > staging_[0].size) {
      VKC_TRY(finish());
      if (progress_) VKC_TRY(progress_->reach(LoadProgress::kWeights, copiedBytes_, totalBytes_));
      VKC_TRY(commands_.clear());
      VKC_TRY(begin());
    }
    offset = used_;
    size = std::min(blob.size() - from, (staging_[0].size - used_) / unit * unit);
    copiedBytes_ += size;
    used_ = roundUp(used_ + size, 16);
    for (uint64_t done = 0; done < size; done += kBounceBytes) {
      const size_t part = std::min<uint64_t>(kBounceBytes, size - done);
      VKC_TRY(bundle_.read(blob, from + done, bounce_.data(), part));
      std::memcpy(staging_[0].mapped + offset + done, bounce_.data(), part);
    }
    return VKC_OK;
  }

  const DeviceFunctions& vk_;
  const Bundle& bundle_;
  LoadProgress* progress_;
  Array<uint8_t> bounce_;
  Resources staging_;
  Commands commands_;
  uint64_t used_ = 0;
  uint64_t copiedBytes_ = 0;
  uint64_t totalBytes_ = 0;
};

}  // namespace

vkc_status Storage::create(LoadProgress* progress) {
  VKC_TRY(entries_.allocate(uint64_t{program_.buffers()->size()} + program_.images()->size()));
  VKC_TRY(resources_.reserve(entries_.size()));
  for (uint32_t i = 0, buffers = program_.buffers()->size(); i < entries_.size(); ++i) {
    const vkb::Buffer* buffer = i < buffers ? program_.buffers()->Get(i) : nullptr;
    const vkb::Image* image = buffer ? nullptr : program_.images()->Get(i - buffers);
    if (owns(buffer ? buffer->lifetime() : image->lifetime())) {
      VKC_TRY(buffer ? resources_.addBuffer(buffer->size(), VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
                     : resources_.addImage(*image));
      entries_[i] = &resources_.last();
    } else if (common_) {
      entries_[i] = common_->entries_[i];
    }
  }
  VKC_TRY(resources_.commit());
  return fill(/*isNew=*/true, progress);
}

void Storage::recordClears(const Commands& commands, bool isNew) const {
  const DeviceFunctions& vk = context_.vk;
  for (uint32_t i = 0; i < program_.buffers()->size(); ++i) {
    if (fills(program_.buffers()->Get(i)->lifetime())) {
      vk.vkCmdFillBuffer(commands.current(), buffer(i), 0, VK_WHOLE_SIZE, 0);
    }
  }
  for (uint32_t i = 0; i < program_.images()->size(); ++i) {
    const vkb::Image& source = *program_.images()->Get(i);
    if (isNew && owns(source.lifetime()) && source.arena_offset() < 0) {
      commands.discard(image(i).image, kTransfers);
    }
    if (fills(source.lifetime()) && !source.data()) {
      const VkClearColorValue zeros = {};
      vk.vkCmdClearColorImage(commands.current(), image(i).image, VK_IMAGE_LAYOUT_GENERAL, &zeros,
                              1, &kWholeImage);
    }
  }
  commands.barrier(kTransfers, kTransfers);
}

void Storage::recordSeed(const Commands& commands) const {
  const vkb::Binding* words = program_.generator();
  if (!words || !owns(vkb::Lifetime::State)) return;
  for (uint64_t i = 0, left = seed_; i < 4; ++i, left >>= 32) {
    context_.vk.vkCmdFillBuffer(commands.current(), buffer(words->index()), words->offset() + 4 * i,
                                4, static_cast<uint32_t>(left));
  }
}

vkc_status Storage::seed(uint64_t seed) {
  seed_ = seed;
  Uploader uploader(context_, bundle_, /*progress=*/nullptr);
  VKC_TRY(uploader.create(0));
  recordSeed(uploader.commands());
  return uploader.finish();
}

vkc_status Storage::fill(bool isNew, LoadProgress* progress) {
  if (resources_.allocatedBytes() == 0) return VKC_OK;
  const auto forEachBlob = [&](const auto& onUpload, const auto& onImage) {
    for (uint32_t i = 0; i < program_.buffers()->size(); ++i) {
      const vkb::Buffer& source = *program_.buffers()->Get(i);
      if (!fills(source.lifetime()) || !source.uploads()) continue;
      for (const vkb::Upload* upload : *source.uploads()) VKC_TRY(onUpload(*upload, buffer(i)));
    }
    for (uint32_t i = 0; i < program_.images()->size(); ++i) {
      const vkb::Image& source = *program_.images()->Get(i);
      if (!fills(source.lifetime()) || !source.data()) continue;
      VKC_TRY(onImage(source, image(i).image));
    }
    return VKC_OK;
  };

  uint64_t totalBytes = 0;
  const auto count = [&](const vkb::Blob& blob) {
    totalBytes += roundUp(blob.size(), 16);
    return VKC_OK;
  };
  VKC_TRY(forEachBlob([&](const vkb::Upload& upload, VkBuffer) { return count(upload.data()); },
                      [&](const vkb::Image& source, VkImage) { return count(*source.data()); }));

  Uploader uploader(context_, bundle_, progress);
  VKC_TRY(uploader.create(totalBytes));
  recordClears(uploader.commands(), isNew);
  recordSeed(uploader.commands());
  const auto copy = [&](const auto& source, auto target) { return uploader.copy(source, target); };
  VKC_TRY(forEachBlob(copy, copy));
  return uploader.finish();
}

}  // namespace vkc::lite
