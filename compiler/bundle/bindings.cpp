#include "compiler/bundle/bindings.h"

#include "llvm/ADT/STLExtras.h"

namespace vkc::bundle {
namespace {

/// The inputs that one binding serves.
struct Group {
  std::vector<const Node*> tensors;
  /// Constants in a buffer have no place yet, only a size.
  bool isUnplaced = false;
  Binding range;
};

uint64_t bytesOf(const Node* node) { return Geometry(*node).byteSize(); }

Binding span(const Binding& a, const Binding& b) {
  const uint64_t begin = std::min(a.offset, b.offset);
  return {a.space, a.index, begin, std::max(a.offset + a.size, b.offset + b.size) - begin};
}

/// The range of two groups as one, if they can be one.
std::optional<Binding> unite(const Group& a, const Group& b) {
  if (a.isUnplaced != b.isUnplaced) return std::nullopt;
  if (a.isUnplaced) return Binding{.size = a.range.size + b.range.size};
  if (a.range.space != vkb::Space::Buffer || b.range.space != vkb::Space::Buffer ||
      a.range.index != b.range.index) {
    return std::nullopt;
  }
  return span(a.range, b.range);
}

/// Makes one group of two, and returns false if no two fit a binding. Constants go first, because
/// a span also covers what lies between its tensors, and so may cost a barrier.
bool mergeCheapest(std::vector<Group>& groups, uint64_t maxBytes) {
  std::optional<std::tuple<bool, uint64_t, size_t, size_t>> best;
  for (size_t i = 0; i < groups.size(); ++i) {
    for (size_t j = i + 1; j < groups.size(); ++j) {
      const std::optional<Binding> range = unite(groups[i], groups[j]);
      if (!range || range->size > maxBytes) continue;
      const std::tuple candidate = {!groups[i].isUnplaced, range->size, i, j};
      if (!best || candidate < *best) best = candidate;
    }
  }
  if (!best) return false;
  const auto [isSpan, size, kept, merged] = *best;
  groups[kept].range = *unite(groups[kept], groups[merged]);
  llvm::append_range(groups[kept].tensors, groups[merged].tensors);
  groups.erase(groups.begin() + merged);
  return true;
}

/// The binding of the node itself or of an input, narrowed to a window if the whole is too large.
Binding bindFor(const Node& node, const Node& tensor, const Limits& limits, DeviceMemory& memory) {
  Binding binding = memory.bind(tensor);
  if (tensor.layout->storage == Storage::Dense && bytesOf(&tensor) > limits.storageBufferBytes &&
      node.needed != 0) {
    const DenseWindow window = windowOf(tensor, node);
    binding.offset = window.offset;
    binding.size = window.size;
  }
  return binding;
}

std::optional<DenseWindow> windowIn(const Binding& binding) {
  if (!isWindow(binding)) return std::nullopt;
  return DenseWindow{binding.offset, binding.size};
}

Error tooMany(const Node& node, size_t count, const char* kind, uint32_t limit,
              const Target& target) {
  return fail(describe(node), " needs ", count, " ", kind, " in one shader, but target '",
              target.name, "' allows ", limit,
              "; compile for a target with more, such as --target native");
}

}  // namespace

Expected<BoundNode> assignBindings(const Node& node, const Target& target, DeviceMemory& memory) {
  const Limits& limits = target.limits;
  BoundNode bound;
  bound.bindings.push_back(bindFor(node, node, limits, memory));
  bound.interface.tensors[&node] = {.window = windowIn(bound.bindings.front())};
  if (node.primitive == Primitive::Scatter) bound.interface.tensors[node.operands[0]->source] = {};

  std::vector<Group> groups;
  size_t images = 0;
  for (const Node* input : node.inputs()) {
    if (bound.interface.tensors.count(input)) continue;
    const bool isImage = input->layout->storage == Storage::Texture;
    images += isImage;
    if (input->primitive != Primitive::Constant || isImage) {
      groups.push_back({{input}, false, bindFor(node, *input, limits, memory)});
    } else if (bytesOf(input) <= limits.storageBufferBytes) {
      groups.push_back({{input}, true, {.size = bytesOf(input)}});
    } else {
      return fail(describe(node), " reads a constant of ", bytesOf(input),
                  " bytes that cannot be split, but target '", target.name, "' binds at most ",
                  limits.storageBufferBytes,
                  " at once; quantise it, or compile for a target with a larger limit");
    }
  }
  if (images > limits.sampledImages)
    return tooMany(node, images, "textures", limits.sampledImages, target);
  const auto buffers = [&] {
    return groups.size() - images + (node.layout->storage != Storage::Texture);
  };
  while (buffers() > limits.storageBuffers) {
    if (!mergeCheapest(groups, limits.storageBufferBytes)) {
      return tooMany(node, buffers(), "storage buffers", limits.storageBuffers, target);
    }
  }

  for (Group& group : groups) {
    const unsigned binding = bound.bindings.size();
    if (group.isUnplaced) {
      llvm::stable_sort(group.tensors,
                        [](const Node* a, const Node* b) { return bytesOf(a) > bytesOf(b); });
      group.range = memory.bindConstants(group.tensors);
    }
    uint64_t next = 0;
    for (const Node* tensor : group.tensors) {
      if (!group.isUnplaced && isWindow(group.range)) {
        bound.interface.tensors[tensor] = {binding, 0, windowIn(group.range)};
        continue;
      }
      const uint64_t offset = group.isUnplaced ? std::exchange(next, next + bytesOf(tensor))
                                               : memory.bind(*tensor).offset - group.range.offset;
      bound.interface.tensors[tensor] = {binding, offset};
    }
    bound.bindings.push_back(group.range);
  }
  bound.interface.symbolsBinding = bound.bindings.size();
  return bound;
}

}  // namespace vkc::bundle
