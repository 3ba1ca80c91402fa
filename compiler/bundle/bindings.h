// Fits the tensors of a dispatch into the descriptors that the target allows.
#pragma once

#include "compiler/bundle/device_memory.h"
#include "compiler/codegen/shader.h"

namespace vkc::bundle {

struct BoundNode {
  ShaderInterface interface;
  std::vector<Binding> bindings;
};

/// Each tensor has a binding of its own while the limit lasts. Past it, the smallest constants lie
/// side by side in one, and then the nearest tensors in a buffer share one that spans them.
Expected<BoundNode> assignBindings(const Node& node, const Target& target, DeviceMemory& memory);

}  // namespace vkc::bundle
