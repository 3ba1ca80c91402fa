// A program's buffers and images on the GPU: its weights, state and scratch.
#pragma once

#include "runtime-lite/src/bundle.h"
#include "runtime-lite/src/commands.h"
#include "runtime-lite/src/load_progress.h"
#include "runtime-lite/src/memory.h"

namespace vkc::lite {

/// The most that one submission copies. One large upload has hung phones, and would be a second
/// copy of the weights in memory.
constexpr uint64_t kPieceBytes = 8 << 20;

class Storage {
 public:
  /// With `common` it owns the state alone, and finds the rest there. Without, it owns the rest.
  Storage(Context& context, const Bundle& bundle, const vkb::Program& program,
          const Storage* common)
      : context_(context),
        bundle_(bundle),
        program_(program),
        common_(common),
        resources_(context, Access::Gpu) {}

  /// Creates what it owns, and uploads the weights or the initial state. `progress` may be null.
  [[nodiscard]] vkc_status create(LoadProgress* progress);
  [[nodiscard]] vkc_status resetState() { return fill(/*isNew=*/false, /*progress=*/nullptr); }
  /// Starts the generator from `seed`, now and at each reset.
  [[nodiscard]] vkc_status seed(uint64_t seed);

  /// The buffers come first, and then the images.
  const Resources::Entry& operator[](uint32_t index) const { return *entries_[index]; }
  VkBuffer buffer(uint32_t index) const { return entries_[index]->buffer; }
  const Resources::Entry& image(uint32_t index) const {
    return *entries_[program_.buffers()->size() + index];
  }
  uint64_t allocatedBytes() const { return resources_.allocatedBytes(); }

 private:
  bool owns(vkb::Lifetime lifetime) const {
    return (lifetime == vkb::Lifetime::State) == (common_ != nullptr);
  }
  bool fills(vkb::Lifetime lifetime) const {
    return owns(lifetime) && lifetime != vkb::Lifetime::Scratch;
  }
  vkc_status fill(bool isNew, LoadProgress* progress);
  void recordClears(const Commands& commands, bool isNew) const;
  void recordSeed(const Commands& commands) const;

  Context& context_;
  const Bundle& bundle_;
  const vkb::Program& program_;
  const Storage* const common_;
  Resources resources_;
  Array<const Resources::Entry*> entries_;
  uint64_t seed_ = 0;
};

}  // namespace vkc::lite
