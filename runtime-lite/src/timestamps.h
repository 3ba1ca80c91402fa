// A pool of the GPU's timestamps.
#pragma once

#include "runtime-lite/src/context.h"

namespace vkc::lite {

/// On a queue without timestamps it is not `available`, and records nothing.
class Timestamps {
 public:
  explicit Timestamps(const Context& context) : context_(context) {}
  Timestamps(const Timestamps&) = delete;
  Timestamps& operator=(const Timestamps&) = delete;
  ~Timestamps();

  [[nodiscard]] vkc_status create(uint32_t count);
  bool available() const { return pool_ != VK_NULL_HANDLE; }

  /// Must be recorded before these timestamps are written.
  void reset(VkCommandBuffer commands, uint32_t first, uint32_t count) const;
  /// Records the time at which all earlier commands have finished.
  void write(VkCommandBuffer commands, uint32_t index) const;

  /// Fetches timestamps whose commands have finished.
  [[nodiscard]] vkc_status read(uint32_t first, uint32_t count);
  /// The time from timestamp `index` to the next, as they were last read.
  double nsAfter(uint32_t index) const;

 private:
  const Context& context_;
  VkQueryPool pool_ = VK_NULL_HANDLE;
  Array<uint64_t> ticks_;
  uint32_t validBits_ = 0;
};

}  // namespace vkc::lite
