#include "runtime-lite/src/memory.h"

#include <algorithm>

#include "runtime-lite/src/bundle.h"

namespace vkc::lite {
namespace {

/// Allocations are slow and limited in number, but one that is very large may find no room.
constexpr uint64_t kBlockBytes = 256 << 20;

/// How well a memory type serves. Higher is better, and negative is not at all.
int scoreOf(VkMemoryPropertyFlags flags, Access access) {
  const int local = (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0;
  const int visible = (flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0;
  const int coherent = (flags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0;
  const int cached = (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
  // The later bits mark lazy, protected and other special types.
  if (flags >= VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT) return -1;
  if (access == Access::Gpu) return 2 * local + (1 - visible);
  if (!visible) return -1;
  if (access == Access::HostWrites) return 4 * local + 2 * coherent + (1 - cached);
  return 4 * cached + 2 * coherent + local;
}

/// The best of the types in `typeBits`, or -1.
int bestType(const VkPhysicalDeviceMemoryProperties& memory, uint32_t typeBits, Access access) {
  int best = -1;
  int bestScore = -1;
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    const int score = scoreOf(memory.memoryTypes[type].propertyFlags, access);
    if ((typeBits >> type & 1) && score > bestScore) {
      best = static_cast<int>(type);
      bestScore = score;
    }
  }
  return best;
}

VkFormat formatOf(vkb::ImageFormat format) {
  switch (format) {
    case vkb::ImageFormat::Rgba16Float:
      return VK_FORMAT_R16G16B16A16_SFLOAT;
    case vkb::ImageFormat::Rgba32Int:
      return VK_FORMAT_R32G32B32A32_SINT;
    default:
      return VK_FORMAT_R32G32B32A32_SFLOAT;
  }
}

}  // namespace

Resources::~Resources() {
  const DeviceFunctions& vk = context_.vk;
  for (const Entry& entry : entries_) {
    if (entry.view) vk.vkDestroyImageView(context_.device, entry.view, nullptr);
    if (entry.image) vk.vkDestroyImage(context_.device, entry.image, nullptr);
    if (entry.buffer) vk.vkDestroyBuffer(context_.device, entry.buffer, nullptr);
  }
  for (const Entry& entry : entries_) {
    if (entry.memory) vk.vkFreeMemory(context_.device, entry.memory, nullptr);
  }
}

Resources::Entry& Resources::addEntry() {
  Entry& entry = entries_[count_];
  entry.plannedBegin = count_;
  entry.plannedEnd = ++count_;
  return entry;
}

vkc_status Resources::addBuffer(uint64_t size, VkBufferUsageFlags usage) {
  Entry& entry = addEntry();
  entry.size = roundUp(std::max<uint64_t>(size, 1), 16);
  VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO};
  info.size = entry.size;
  info.usage = usage | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  return context_.make(context_.vk.vkCreateBuffer, info, entry.buffer, "create a buffer");
}

vkc_status Resources::addImage(const vkb::Image& image) {
  Entry& entry = addEntry();
  if (image.arena_offset() >= 0) {
    // The arena lies past the places of all the other entries.
    entry.plannedBegin = entries_.size() + image.arena_offset();
    entry.plannedEnd = entry.plannedBegin + imageBytes(image);
  }
  entry.format = formatOf(image.format());
  VkImageCreateInfo info = {VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO};
  info.imageType = VK_IMAGE_TYPE_2D;
  info.format = entry.format;
  info.extent = {image.width(), image.height(), 1};
  info.mipLevels = info.arrayLayers = 1;
  info.samples = VK_SAMPLE_COUNT_1_BIT;
  info.usage = VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_SAMPLED_BIT |
               VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;
  return context_.make(context_.vk.vkCreateImage, info, entry.image, "create an image");
}

VkMemoryRequirements Resources::requirementsOf(const Entry& entry) const {
  VkMemoryRequirements requirements;
  if (entry.buffer) {
    context_.vk.vkGetBufferMemoryRequirements(context_.device, entry.buffer, &requirements);
  } else {
    context_.vk.vkGetImageMemoryRequirements(context_.device, entry.image, &requirements);
  }
  return requirements;
}

/// Each entry goes above all those that end, in the plan, before it begins.
Resources::Block Resources::layOutBlock(const Edge* first, const Edge* last) const {
  Block block = {first};
  for (size_t unfinished = 0; block.end != last; ++block.end) {
    Entry& entry = *block.end->entry;
    const VkMemoryRequirements needs = requirementsOf(entry);
    if (!block.end->begins) {
      block.size = std::max(block.size, entry.offset + needs.size);
      --unfinished;
      continue;
    }
    // Separate cache lines keep one buffer's flush from touching another.
    const uint64_t offset = roundUp(block.size, std::max<uint64_t>(needs.alignment, 256));
    // Keeping buffers and images apart satisfies bufferImageGranularity.
    const bool joins = offset + needs.size <= kBlockBytes &&
                       needs.memoryTypeBits == block.typeBits &&
                       !entry.image == !first->entry->image;
    if (block.end != first && unfinished == 0 && !joins) break;
    entry.offset = offset;
    block.typeBits &= needs.memoryTypeBits;
    ++unfinished;
  }
  return block;
}

vkc_status Resources::commit() {
  Array<Edge> edges;
  VKC_TRY(edges.allocate(2 * uint64_t{count_}));
  for (size_t i = 0; i < count_; ++i) {
    edges[2 * i] = {entries_[i].plannedBegin, true, &entries_[i]};
    edges[2 * i + 1] = {entries_[i].plannedEnd, false, &entries_[i]};
  }
  std::sort(edges.begin(), edges.end());

  for (const Edge* edge = edges.begin(); edge != edges.end();) {
    const Block block = layOutBlock(edge, edges.end());
    Entry& owner = *edge->entry;
    VKC_TRY(allocate(block.size, block.typeBits, owner));
    void* mapped = nullptr;
    if (access_ != Access::Gpu) {
      VKC_TRY(check(
          context_.vk.vkMapMemory(context_.device, owner.memory, 0, VK_WHOLE_SIZE, 0, &mapped),
          "map memory"));
    }
    for (; edge != block.end; ++edge) {
      if (!edge->begins) continue;
      if (mapped) edge->entry->mapped = static_cast<uint8_t*>(mapped) + edge->entry->offset;
      VKC_TRY(bind(*edge->entry, owner.memory));
    }
  }
  return VKC_OK;
}

vkc_status Resources::allocate(uint64_t size, uint32_t typeBits, Entry& owner) {
  const VkPhysicalDeviceMemoryProperties& memory = context_.capabilities.memory;
  // A heap may be small, as is often the part of the GPU's memory that the host can reach.
  for (int type = 0; (type = bestType(memory, typeBits, access_)) >= 0; typeBits &= ~(1U << type)) {
    const VkMemoryType& chosen = memory.memoryTypes[type];
    if (size > memory.memoryHeaps[chosen.heapIndex].size) continue;
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, size,
                                       static_cast<uint32_t>(type)};
    const vkc_status status =
        context_.make(context_.vk.vkAllocateMemory, info, owner.memory, "allocate memory");
    if (status == VKC_ERROR_OUT_OF_MEMORY) continue;
    owner.coherent = (chosen.propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0;
    allocatedBytes_ += size;
    return status;
  }
  return fail(VKC_ERROR_OUT_OF_MEMORY, "cannot allocate %.1f MiB: out of GPU memory",
              static_cast<double>(size) / (1 << 20));
}

vkc_status Resources::bind(Entry& entry, VkDeviceMemory memory) {
  const DeviceFunctions& vk = context_.vk;
  VKC_TRY(check(entry.buffer
                    ? vk.vkBindBufferMemory(context_.device, entry.buffer, memory, entry.offset)
                    : vk.vkBindImageMemory(context_.device, entry.image, memory, entry.offset),
                "bind memory"));
  if (entry.buffer) return VKC_OK;
  VkImageViewCreateInfo info = {VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO};
  info.image = entry.image;
  info.viewType = VK_IMAGE_VIEW_TYPE_2D;
  info.format = entry.format;
  info.subresourceRange = kWholeImage;
  return context_.make(vk.vkCreateImageView, info, entry.view, "create an image view");
}

vkc_status Resources::synchronize(PFN_vkFlushMappedMemoryRanges function) const {
  for (const Entry& entry : entries_) {
    if (entry.coherent) continue;
    const VkMappedMemoryRange range = {VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, nullptr, entry.memory,
                                       0, VK_WHOLE_SIZE};
    VKC_TRY(check(function(context_.device, 1, &range), "flush mapped memory"));
  }
  return VKC_OK;
}

vkc_status Resources::flush() const { return synchronize(context_.vk.vkFlushMappedMemoryRanges); }

vkc_status Resources::invalidate() const {
  return synchronize(context_.vk.vkInvalidateMappedMemoryRanges);
}

}  // namespace vkc::lite
