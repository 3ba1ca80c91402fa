// A program's buffers and images on the GPU: its weights, state and scratch.
#pragma once

#include "runtime-lite/src/bundle.h"
#include "runtime-lite/src/commands.h"
#include "runtime-lite/src/load_progress.h"
#include "runtime-lite/src/memory.h"

namespace vkc::lite {

class Storage {
 public:
  Storage(Context& context, const Bundle& bundle, const vkb::Program& program)
      : context_(context), bundle_(bundle), program_(program), resources_(context, Access::Gpu) {}

  /// Creates everything, and uploads the weights and the initial state.
  [[nodiscard]] vkc_status create(LoadProgress& progress);
  [[nodiscard]] vkc_status resetState() { return fill(/*load=*/nullptr); }

  VkBuffer buffer(uint32_t index) const { return resources_[index].buffer; }
  const Resources::Entry& image(uint32_t index) const {
    return resources_[program_.buffers()->size() + index];
  }
  uint64_t allocatedBytes() const { return resources_.allocatedBytes(); }

 private:
  /// At a load it fills the weights too.
  vkc_status fill(LoadProgress* load);
  void recordClears(const Commands& commands, bool atLoad) const;

  Context& context_;
  const Bundle& bundle_;
  const vkb::Program& program_;
  Resources resources_;
};

}  // namespace vkc::lite
