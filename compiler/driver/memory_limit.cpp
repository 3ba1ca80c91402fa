#include "compiler/driver/memory_limit.h"

#include <algorithm>

#include "compiler/bundle/bindings.h"
#include "compiler/bundle/device_memory.h"
#include "compiler/ir/core/geometry.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;
constexpr uint64_t kLeastBandBytes = 64 << 10;
/// The search ends after this many halvings in a row that save nothing.
constexpr int kPatience = 2;

struct Footprint {
  uint64_t total = 0;
  uint64_t scratch = 0;
  uint64_t largestTensor = 0;
};

/// It binds every node as a bundle would, so shared weights count as often as they are stored.
Expected<Footprint> footprintOf(const Module& module, const Target& target) {
  bundle::DataSection data;
  bundle::Compilation compilation;
  bundle::DeviceMemory memory(module, data, compilation);
  Footprint footprint;
  for (const Function& function : module.functions) {
    for (const Port& port : llvm::concat<const Port>(function.inputs, function.outputs)) {
      footprint.total += Geometry(*port.node).byteSize();
    }
    for (const Node* node : function.nodes()) {
      if (!node->isComputed()) continue;
      if (Error error = bundle::assignBindings(*node, target, memory).takeError()) return error;
      if (node->placement.space != Placement::Scratch) continue;
      footprint.largestTensor = std::max(footprint.largestTensor, Geometry(*node).byteSize());
    }
  }
  for (const bundle::Image& image : compilation.images) {
    if (image.arenaOffset) {
      footprint.scratch = std::max(footprint.scratch, *image.arenaOffset + image.bytes);
    } else {
      footprint.total += image.bytes;
    }
  }
  for (const bundle::Buffer& buffer : compilation.buffers) {
    (buffer.lifetime == vkb::Lifetime::Scratch ? footprint.scratch : footprint.total) +=
        buffer.size;
  }
  footprint.total += footprint.scratch;
  return footprint;
}

}  // namespace

Expected<Module> planWithin(uint64_t limitBytes, PassOptions options, Planner plan) {
  // What is tried does not depend on the limit, so the least that is reported is found again.
  Footprint least{.total = UINT64_MAX};
  for (int fruitless = 0; fruitless < kPatience;) {
    Expected<Module> module = plan(options);
    if (!module) return module;
    Expected<Footprint> footprint = footprintOf(*module, options.target);
    if (!footprint) return footprint.takeError();
    if (footprint->total <= limitBytes) return module;

    fruitless = footprint->total < least.total ? 0 : fruitless + 1;
    if (fruitless == 0) least = *footprint;
    options.bandBytes =
        std::min(options.bandBytes.value_or(UINT64_MAX), footprint->largestTensor) / 2;
    if (*options.bandBytes < kLeastBandBytes) break;
  }
  return fail("the model does not fit in ", limitBytes / kMebibyte, " MiB on target '",
              options.target.name, "'. The least that would do is --memory-limit ",
              llvm::divideCeil(least.total, kMebibyte), ", of which ",
              (least.total - least.scratch) / kMebibyte,
              " MiB are weights, state, inputs and outputs");
}

}  // namespace vkc
