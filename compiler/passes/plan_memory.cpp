// Each method is planned by itself from offset 0, so methods share the same memory.

#include "compiler/ir/core/dense_window.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/core/stages.h"
#include "compiler/passes/helpers/arena.h"
#include "compiler/passes/passes.h"
#include "compiler/target/target_file.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

/// The largest allocation that every device allows.
constexpr uint64_t kSafeAllocationBytes = 1 << 30;

/// The nodes that share a place: one, and the scatters that overwrite it in turn.
struct Tenant {
  std::vector<Node*> nodes;
  unsigned lastWave = 0;

  const Node& first() const { return *nodes.front(); }
  void place(const Placement& placement) const {
    for (Node* node : nodes) node->placement = placement;
  }
};

Error checkSize(const Node& node, ArrayRef<Node*> users, const Target& target) {
  if (!node.layout) return fail(describe(node), " has no layout; run tag_memory_meta first");
  uint64_t bytes = Geometry(node).byteSize();
  if (node.layout->storage == Storage::Dense && bytes > target.limits.storageBufferBytes) {
    // Each dispatch binds just the part that it reaches.
    bytes = node.isComputed() && node.needed != 0 ? windowOf(node, node).size : 0;
    for (const Node* user : users) {
      if (!node.isComputed()) bytes = std::max(bytes, windowOf(node, *user).size);
    }
  }
  if (node.layout->storage == Storage::Texture || bytes <= target.limits.storageBufferBytes) {
    return Error::success();
  }
  const Target* smallest = nullptr;
  for (const Target& other : builtinTargets()) {
    const uint64_t limit = other.limits.storageBufferBytes;
    if (limit >= bytes && (!smallest || limit < smallest->limits.storageBufferBytes))
      smallest = &other;
  }
  return fail(describe(node), ", of shape ", node.shape, ", takes ", bytes, " bytes, but target '",
              target.name, "' binds at most ", target.limits.storageBufferBytes,
              " at once, and it cannot be split. ",
              smallest ? concat("It fits --target ", smallest->name) : "No built-in target fits it",
              "; otherwise export the model with a smaller size or bound");
}

/// The wave until which `user` needs `input`. Each trip of a loop reads again what came before it.
unsigned lastRead(const Function& function, const Node& user, const Node& input) {
  unsigned end = 0;
  for (int loop = loopAt(function, user.stage);
       loop != kNoLoop && function.loops[loop].stages.first > input.stage;
       loop = function.loops[loop].parent) {
    end = function.loops[loop].stages.end;
  }
  if (end == 0) return user.wave;
  return llvm::partition_point(function.nodes(), [&](auto* node) { return node->stage < end; })[-1]
      ->wave;
}

/// The tenants of scratch memory, by their first wave. The others are placed on the way.
std::vector<Tenant> findTenants(const Function& function) {
  std::vector<Tenant> tenants;
  std::vector<size_t> tenantOf(function.nodes().size());
  for (Node* node : function.nodes()) {
    if (node->primitive == Primitive::Scatter) {
      tenantOf[node->id] = tenantOf[node->operands[0]->source->id];
    } else {
      tenantOf[node->id] = tenants.size();
      tenants.emplace_back();
    }
    Tenant& tenant = tenants[tenantOf[node->id]];
    tenant.nodes.push_back(node);
    tenant.lastWave = std::max(tenant.lastWave, node->wave);
    for (const Node* input : node->inputs()) {
      unsigned& last = tenants[tenantOf[input->id]].lastWave;
      last = std::max(last, lastRead(function, *node, *input));
    }
  }
  llvm::erase_if(tenants, [](const Tenant& tenant) {
    const Node& first = tenant.first();
    if (first.primitive == Primitive::State && tenant.nodes.size() > 1) {
      for (Node* scatter : llvm::drop_begin(tenant.nodes))
        scatter->placement = {Placement::State, first.index};
    }
    if (!first.isComputed()) return true;
    for (const Node* node : tenant.nodes) {
      if (node->placement.space <= Placement::Scratch) continue;
      tenant.place(Placement(node->placement));
      return true;
    }
    return false;
  });
  return tenants;
}

std::vector<LiveBlock> blocksOf(ArrayRef<const Tenant*> tenants) {
  std::vector<LiveBlock> blocks;
  for (const Tenant* tenant : tenants) {
    const uint64_t size = llvm::alignTo(Geometry(tenant->first()).byteSize(), kBindingAlignment);
    blocks.push_back({size, tenant->first().wave, tenant->lastWave});
  }
  return blocks;
}

void placeBuffers(ArrayRef<const Tenant*> tenants, const Limits& limits) {
  const uint64_t bufferBytes =
      llvm::alignTo(std::max(kSafeAllocationBytes, limits.storageBufferBytes), kBindingAlignment);
  const std::vector<uint64_t> offsets = packArena(blocksOf(tenants), bufferBytes);
  for (size_t i = 0; i < tenants.size(); ++i) {
    tenants[i]->place({Placement::Scratch, static_cast<unsigned>(offsets[i] / bufferBytes),
                       offsets[i] % bufferBytes});
  }
}

/// The runtime can start a new allocation only at an offset that no image crosses.
void placeImages(ArrayRef<const Tenant*> tenants) {
  const std::vector<LiveBlock> blocks = blocksOf(tenants);
  uint64_t allocationBytes = kSafeAllocationBytes;
  for (const LiveBlock& block : blocks) allocationBytes = std::max(allocationBytes, block.size);
  const std::vector<uint64_t> offsets = packArena(blocks, allocationBytes);
  for (size_t i = 0; i < tenants.size(); ++i)
    tenants[i]->place({Placement::Scratch, 0, offsets[i]});
}

}  // namespace

Error planMemory(Module& module, const PassOptions& options) {
  for (const Function& function : module.functions) {
    const std::vector<std::vector<Node*>> users = function.users();
    for (const Node* node : function.nodes()) {
      if (node->primitive == Primitive::Constant) continue;
      if (Error error = checkSize(*node, users[node->id], options.target)) return error;
    }
    const std::vector<Tenant> tenants = findTenants(function);
    std::vector<const Tenant*> inBuffers, inImages;
    for (const Tenant& tenant : tenants) {
      (tenant.first().layout->storage == Storage::Texture ? inImages : inBuffers)
          .push_back(&tenant);
    }
    placeBuffers(inBuffers, options.target.limits);
    placeImages(inImages);
  }
  return Error::success();
}

}  // namespace vkc
