#include "compiler/bundle/device_memory.h"

#include "compiler/ir/core/generator.h"
#include "compiler/passes/helpers/arena.h"
#include "llvm/Support/MathExtras.h"

namespace vkc::bundle {
namespace {

/// A phone finds room for several allocations of this size more easily than for one large one.
constexpr uint64_t kConstantBufferBytes = 64 << 20;
/// State is kept together, because only tensors in one buffer can share a binding.
constexpr uint64_t kStateBufferBytes = 1 << 30;

vkb::ImageFormat formatOf(DType stored) {
  if (stored == DType::F16) return vkb::ImageFormat::Rgba16Float;
  return stored == DType::F32 ? vkb::ImageFormat::Rgba32Float : vkb::ImageFormat::Rgba32Int;
}

}  // namespace

Binding DeviceMemory::bind(const Node& node) {
  switch (node.primitive) {
    case Primitive::Input:
      return {vkb::Space::Input, node.index};
    case Primitive::State:
      return bindState(node.index);
    case Primitive::Constant: {
      const BlobId blob = blobOf(node);
      const auto [entry, isNew] = constants_.try_emplace({blob});
      if (isNew) entry->second = addImage(vkb::Lifetime::Constant, Geometry(node), blob);
      return entry->second;
    }
    default:
      break;
  }
  switch (node.placement.space) {
    case Placement::State:
      return bindState(node.placement.index);
    case Placement::Output:
      return {vkb::Space::Output, node.placement.index};
    case Placement::Check:
      return {vkb::Space::Check, node.placement.index};
    case Placement::Readback:
      return {vkb::Space::Readback, node.placement.index};
    default:
      return bindScratch(node);
  }
}

Binding DeviceMemory::bindConstants(ArrayRef<const Node*> constants) {
  std::vector<BlobId> blobs;
  uint64_t size = 0;
  for (const Node* constant : constants) {
    blobs.push_back(blobOf(*constant));
    size += data_[blobs.back()].size;
  }
  const auto [entry, isNew] = constants_.try_emplace(blobs);
  if (!isNew) return entry->second;

  const Binding range = entry->second = append(vkb::Lifetime::Constant, size);
  Binding prefix = {range.space, range.index, range.offset};
  for (auto blob = blobs.begin(); blob != blobs.end(); ++blob) {
    out_.buffers[range.index].uploads.push_back({*blob, range.offset + prefix.size});
    prefix.size += data_[*blob].size;
    // A tied weight is then on the GPU once, though only one of its users has a bias.
    constants_.try_emplace({blobs.begin(), blob + 1}, prefix);
  }
  return range;
}

BlobId DeviceMemory::blobOf(const Node& constant) {
  const auto [entry, isNew] = blobs_.try_emplace(&constant);
  if (isNew)
    entry->second = data_.add(constant.data, constant.dtype, constant.shape, *constant.layout);
  return entry->second;
}

Binding DeviceMemory::bindScratch(const Node& node) {
  const Geometry geometry(node);
  const Placement& place = node.placement;
  if (node.layout->storage == Storage::Texture) {
    const auto [entry, isNew] = scratchImages_.try_emplace(
        {place.offset, geometry.storedType(), geometry.imageWidth(), geometry.imageHeight()});
    if (isNew) {
      entry->second = addImage(vkb::Lifetime::Scratch, geometry, std::nullopt).index;
      out_.images.back().arenaOffset = place.offset;
    }
    return {vkb::Space::Image, entry->second};
  }
  const auto [entry, isNew] = scratchBuffers_.try_emplace(place.index, out_.buffers.size());
  if (isNew) out_.buffers.push_back({vkb::Lifetime::Scratch});
  Buffer& buffer = out_.buffers[entry->second];
  buffer.size = std::max(buffer.size, place.offset + geometry.byteSize());
  return {vkb::Space::Buffer, entry->second, place.offset, geometry.byteSize()};
}

Binding DeviceMemory::bindState(unsigned index) {
  const auto [entry, isNew] = states_.try_emplace(index);
  if (!isNew) return entry->second;
  const State& state = module_.states[index];
  const Geometry geometry(state.dtype, state.shape, *state.layout);
  std::optional<BlobId> initial;
  if (state.initial) initial = data_.add(state.initial, state.dtype, state.shape, *state.layout);
  if (state.layout->storage == Storage::Texture) {
    return entry->second = addImage(vkb::Lifetime::State, geometry, initial);
  }
  const vkb::Lifetime lifetime = state.carried ? vkb::Lifetime::Scratch : vkb::Lifetime::State;
  const Binding range = entry->second = append(lifetime, geometry.byteSize());
  if (initial) out_.buffers[range.index].uploads.push_back({*initial, range.offset});
  if (isGenerator(state))
    out_.generator.emplace(range.space, range.index, range.offset, range.size);
  return range;
}

Binding DeviceMemory::append(vkb::Lifetime lifetime, uint64_t size) {
  const uint64_t capacity =
      lifetime == vkb::Lifetime::Constant ? kConstantBufferBytes : kStateBufferBytes;
  const auto [open, isFirst] = openBuffers_.try_emplace(lifetime);
  uint64_t offset = isFirst ? 0 : llvm::alignTo(out_.buffers[open->second].size, kBindingAlignment);
  if (isFirst || offset + size > capacity) {
    open->second = out_.buffers.size();
    out_.buffers.push_back({lifetime});
    offset = 0;
  }
  out_.buffers[open->second].size = offset + size;
  return {vkb::Space::Buffer, open->second, offset, size};
}

Binding DeviceMemory::addImage(vkb::Lifetime lifetime, const Geometry& geometry,
                               std::optional<BlobId> data) {
  out_.images.push_back(
      {lifetime, formatOf(geometry.storedType()), static_cast<uint32_t>(geometry.imageWidth()),
       static_cast<uint32_t>(geometry.imageHeight()), data, geometry.imageBytes()});
  return {vkb::Space::Image, static_cast<uint32_t>(out_.images.size() - 1)};
}

}  // namespace vkc::bundle
