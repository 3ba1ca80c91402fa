// Buffers and images that are created together, and share a few allocations.
#pragma once

#include <tuple>

#include "runtime-lite/src/context.h"

namespace vkc::lite {

/// Who touches the memory, which decides its type.
enum class Access : uint8_t {
  Gpu,
  /// The host writes and shaders read. It is on the GPU, if the host can reach that.
  HostWrites,
  /// The host reads, which is slow unless it is cached. Also for staging.
  HostReads,
};

/// Destroys its buffers, images and memory. Add all resources, then commit.
class Resources {
 public:
  struct Entry {
    /// One of these two is set.
    VkBuffer buffer = VK_NULL_HANDLE;
    VkImage image = VK_NULL_HANDLE;
    VkImageView view = VK_NULL_HANDLE;
    /// Null for Access::Gpu.
    uint8_t* mapped = nullptr;
    uint64_t size = 0;

    VkDescriptorBufferInfo whole() const { return {buffer, 0, size}; }

   private:
    friend Resources;
    VkFormat format = VK_FORMAT_UNDEFINED;
    /// Its place in the plan. Only entries that overlap there may share memory.
    uint64_t plannedBegin = 0;
    uint64_t plannedEnd = 0;
    uint64_t offset = 0;
    /// Set in the first entry of each allocation.
    VkDeviceMemory memory = VK_NULL_HANDLE;
    bool coherent = true;
  };

  Resources(const Context& context, Access access) : context_(context), access_(access) {}
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources();

  [[nodiscard]] vkc_status reserve(uint64_t count) { return entries_.allocate(count); }
  /// The size is rounded up to 16 bytes, and is never zero.
  [[nodiscard]] vkc_status addBuffer(uint64_t size, VkBufferUsageFlags usage);
  [[nodiscard]] vkc_status addImage(const vkb::Image& image);
  [[nodiscard]] vkc_status commit();

  /// In the order they were added.
  const Entry& operator[](size_t index) const { return entries_[index]; }
  const Entry& last() const { return entries_[count_ - 1]; }
  uint64_t allocatedBytes() const { return allocatedBytes_; }

  /// Makes the host's writes visible to the GPU, or the GPU's to the host.
  [[nodiscard]] vkc_status flush() const;
  [[nodiscard]] vkc_status invalidate() const;

 private:
  /// Where an entry begins or ends in the plan.
  struct Edge {
    uint64_t position;
    bool begins;
    Entry* entry;

    bool operator<(const Edge& other) const {
      return std::tie(position, begins, entry) <
             std::tie(other.position, other.begins, other.entry);
    }
  };

  /// A run of edges whose entries go in one allocation.
  struct Block {
    const Edge* end;
    uint64_t size = 0;
    uint32_t typeBits = UINT32_MAX;
  };

  Entry& addEntry();
  VkMemoryRequirements requirementsOf(const Entry& entry) const;
  Block layOutBlock(const Edge* first, const Edge* last) const;
  vkc_status allocate(uint64_t size, uint32_t typeBits, Entry& owner);
  vkc_status bind(Entry& entry, VkDeviceMemory memory);
  vkc_status synchronize(PFN_vkFlushMappedMemoryRanges function) const;

  const Context& context_;
  const Access access_;
  Array<Entry> entries_;
  size_t count_ = 0;
  uint64_t allocatedBytes_ = 0;
};

}  // namespace vkc::lite
