#include "runtime-lite/src/saved_state.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "runtime-lite/src/crc32.h"

namespace vkc::lite {
namespace {

/// "VKCS". Another format would take another.
constexpr uint32_t kIdentifier = 0x53434b56;

/// The state's buffers follow it, and then the rows of its images.
struct Header {
  uint32_t identifier;
  uint32_t bundleChecksum;
  /// Where the program's lists of buffers and images lie in the bundle. The programs for one target
  /// share them, and so can take each other's states.
  uint32_t layout[2];
  uint32_t crc;
};

Header headerOf(const Model& model) {
  const auto offsetOf = [&](const void* list) {
    return static_cast<uint32_t>(static_cast<const char*>(list) -
                                 static_cast<const char*>(model.bundle().metadata()));
  };
  return {kIdentifier,
          model.bundle().checksum(),
          {offsetOf(model.program().buffers()), offsetOf(model.program().images())}};
}

vkc_status checkOrigin(const Header& given, const Header& own) {
  if (given.bundleChecksum != own.bundleChecksum) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "the state is that of bundle %08" PRIx32 ", and this is bundle %08" PRIx32,
                given.bundleChecksum, own.bundleChecksum);
  }
  if (std::memcmp(given.layout, own.layout, sizeof own.layout) == 0) return VKC_OK;
  return fail(VKC_ERROR_INVALID_ARGUMENT, "the state is that of a program for another target");
}

/// A buffer or an image of the state, as rows.
struct Part {
  uint64_t bytes = 0;
  uint64_t rowBytes = 1;
  uint32_t width = 0;
};

uint32_t partCount(const vkb::Program& program) {
  return program.buffers()->size() + program.images()->size();
}

/// It has no bytes unless it is state.
Part partAt(const vkb::Program& program, uint32_t index) {
  const uint32_t buffers = program.buffers()->size();
  if (index < buffers) {
    const vkb::Buffer& buffer = *program.buffers()->Get(index);
    return {buffer.lifetime() == vkb::Lifetime::State ? buffer.size() : 0};
  }
  const vkb::Image& image = *program.images()->Get(index - buffers);
  if (image.lifetime() != vkb::Lifetime::State) return {};
  return {imageBytes(image), uint64_t{image.width()} * texelBytes(image.format()), image.width()};
}

/// Moves a state through a small buffer. Each side is a model or, if that is null, the host.
class Transfer {
 public:
  explicit Transfer(Model& model)
      : model_(model), staging_(model.context(), Access::HostReads), commands_(model.context()) {}

  vkc_status run(Model* from, const uint8_t* source, Model* to, uint8_t* target) {
    VKC_TRY(staging_.reserve(1));
    VKC_TRY(staging_.addBuffer(std::min(savedStateBytes(model_), kPieceBytes), 0));
    VKC_TRY(staging_.commit());
    VKC_TRY(commands_.create(1));
    uint64_t moved = 0;
    for (uint32_t i = 0; i < partCount(model_.program()); ++i) {
      const Part part = partAt(model_.program(), i);
      for (uint64_t done = 0, size = 0; done < part.bytes; done += size, moved += size) {
        size = std::min(part.bytes - done, staging_[0].size / part.rowBytes * part.rowBytes);
        if (!from) std::memcpy(staging_[0].mapped, source + moved, size);
        VKC_TRY(staging_.flush());
        VKC_TRY(commands_.clear());
        VKC_TRY(commands_.begin());
        if (from) record(from->storage()[i], part, done, size, /*reads=*/true);
        if (to) record(to->storage()[i], part, done, size, /*reads=*/false);
        commands_.barrier(kTransfers, kHost);
        VKC_TRY(commands_.end());
        VKC_TRY(commands_.submit());
        VKC_TRY(commands_.wait());
        VKC_TRY(staging_.invalidate());
        if (!to) std::memcpy(target + moved, staging_[0].mapped, size);
      }
    }
    return VKC_OK;
  }

 private:
  void record(const Resources::Entry& entry, const Part& part, uint64_t offset, uint64_t size,
              bool reads) const {
    const DeviceFunctions& vk = model_.context().vk;
    VkCommandBuffer commands = commands_.current();
    VkBuffer staging = staging_[0].buffer;
    commands_.barrier(kShaders | kTransfers, kTransfers);
    if (entry.buffer) {
      const VkBufferCopy region = {reads ? offset : 0, reads ? 0 : offset, size};
      vk.vkCmdCopyBuffer(commands, reads ? entry.buffer : staging, reads ? staging : entry.buffer,
                         1, &region);
      return;
    }
    VkBufferImageCopy region = {};
    region.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};
    region.imageOffset.y = static_cast<int32_t>(offset / part.rowBytes);
    region.imageExtent = {part.width, static_cast<uint32_t>(size / part.rowBytes), 1};
    if (reads) {
      vk.vkCmdCopyImageToBuffer(commands, entry.image, VK_IMAGE_LAYOUT_GENERAL, staging, 1,
                                &region);
    } else {
      vk.vkCmdCopyBufferToImage(commands, staging, entry.image, VK_IMAGE_LAYOUT_GENERAL, 1,
                                &region);
    }
  }

  const Model& model_;
  Resources staging_;
  Commands commands_;
};

vkc_status replaceState(Model& to, Model* from, const uint8_t* source) {
  VKC_TRY(to.checkNoPacedRun());
  const vkc_status status = Transfer(to).run(from, source, &to, nullptr);
  to.setStateDamaged(status != VKC_OK);
  return status;
}

}  // namespace

uint64_t savedStateBytes(const Model& model) {
  uint64_t bytes = sizeof(Header);
  for (uint32_t i = 0; i < partCount(model.program()); ++i)
    bytes += partAt(model.program(), i).bytes;
  return bytes;
}

vkc_status saveState(Model& model, void* data, size_t size) {
  VKC_TRY(model.checkReady());
  const uint64_t bytes = savedStateBytes(model);
  if (size < bytes) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "the state has %" PRIu64 " bytes, and there is room for %zu", bytes, size);
  }
  uint8_t* contents = static_cast<uint8_t*>(data) + sizeof(Header);
  VKC_TRY(Transfer(model).run(&model, nullptr, nullptr, contents));
  Header header = headerOf(model);
  header.crc = crc32(contents, bytes - sizeof header);
  std::memcpy(data, &header, sizeof header);
  return VKC_OK;
}

vkc_status restoreState(Model& model, const void* data, size_t size) {
  Header header = {};
  if (size >= sizeof header) std::memcpy(&header, data, sizeof header);
  if (header.identifier != kIdentifier) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "these bytes are not a saved state");
  }
  VKC_TRY(checkOrigin(header, headerOf(model)));
  const uint8_t* contents = static_cast<const uint8_t*>(data) + sizeof header;
  if (size != savedStateBytes(model) || crc32(contents, size - sizeof header) != header.crc) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the saved state is truncated or damaged");
  }
  return replaceState(model, nullptr, contents);
}

vkc_status copyState(Model& to, Model& from) {
  if (&to.context() != &from.context()) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the models have different contexts; save and restore");
  }
  VKC_TRY(checkOrigin(headerOf(from), headerOf(to)));
  VKC_TRY(from.checkReady());
  return replaceState(to, &from, nullptr);
}

}  // namespace vkc::lite
