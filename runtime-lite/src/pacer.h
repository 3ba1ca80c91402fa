// Cuts a run into submissions that keep to the app's time budget.
//
// Each dispatch has a command buffer of its own between two timestamps, so any run of dispatches
// can be a submission without recording again. A dispatch is expected to take as long as it last
// did. One that has never been timed goes alone.
#pragma once

#include "runtime-lite/src/timestamps.h"

namespace vkc::lite {

class Pacer {
 public:
  Pacer(const Context& context, uint64_t budgetNs)
      : timestamps_(context), budgetNs_(static_cast<float>(budgetNs)) {}

  [[nodiscard]] vkc_status create(uint32_t dispatches, size_t symbols);

  /// These go around a dispatch, in its command buffer.
  void recordBefore(VkCommandBuffer commands, uint32_t dispatch) const;
  void recordAfter(VkCommandBuffer commands, uint32_t dispatch) const;

  /// Prepares for a run with these values of the method's symbols.
  void startRun(const Array<int32_t>& symbols);
  /// Gives the end of the next submission, which starts at `first` and ends by `limit`: what fits
  /// the budget, or with `all`, everything.
  uint32_t advance(uint32_t first, uint32_t limit, bool all);

  /// Learns from the current submission, which has finished.
  [[nodiscard]] vkc_status measure();

 private:
  Timestamps timestamps_;
  const float budgetNs_;
  Array<float> expectedNs_;
  Array<int32_t> lastSymbols_;
  uint32_t first_ = 0;
  uint32_t end_ = 0;
};

}  // namespace vkc::lite
