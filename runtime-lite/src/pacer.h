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

  /// Goes back to the first dispatch, for a run with these values of the method's symbols.
  void startRun(const Array<int32_t>& symbols);
  /// Moves on to the next submission: what fits the budget, or with `all`, the rest of the run.
  void advance(bool all);
  /// The current submission is the dispatches from `first` up to `end`.
  uint32_t first() const { return first_; }
  uint32_t end() const { return end_; }
  bool isLast() const { return end_ == expectedNs_.size(); }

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
