#include "runtime-lite/src/pacer.h"

#include <algorithm>
#include <cmath>

namespace vkc::lite {

vkc_status Pacer::create(uint32_t dispatches, size_t symbols) {
  VKC_TRY(lastSymbols_.allocate(symbols));
  VKC_TRY(expectedNs_.allocate(dispatches));
  std::fill(expectedNs_.begin(), expectedNs_.end(), INFINITY);
  return timestamps_.create(2 * dispatches);
}

void Pacer::recordBefore(VkCommandBuffer commands, uint32_t dispatch) const {
  timestamps_.reset(commands, 2 * dispatch, 2);
  timestamps_.write(commands, 2 * dispatch);
}

void Pacer::recordAfter(VkCommandBuffer commands, uint32_t dispatch) const {
  timestamps_.write(commands, 2 * dispatch + 1);
}

void Pacer::startRun(const Array<int32_t>& symbols) {
  // Work may grow with the square of a size, as attention's does.
  float growth = 1;
  for (size_t i = 0; i < symbols.size(); ++i) {
    const auto size = [](int32_t value) { return static_cast<float>(std::max(value, 1)); };
    const float ratio = size(symbols[i]) / size(std::exchange(lastSymbols_[i], symbols[i]));
    if (ratio > 1) growth *= ratio * ratio;
  }
  for (float& ns : expectedNs_) ns *= growth;
}

uint32_t Pacer::advance(uint32_t first, uint32_t limit, bool all) {
  first_ = end_ = first;
  float total = expectedNs_[end_++];
  while (end_ < limit && (all || (total += expectedNs_[end_]) <= budgetNs_)) ++end_;
  return end_;
}

vkc_status Pacer::measure() {
  if (!timestamps_.available()) return VKC_OK;
  VKC_TRY(timestamps_.read(2 * first_, 2 * (end_ - first_)));
  for (uint32_t i = first_; i < end_; ++i) {
    expectedNs_[i] = static_cast<float>(timestamps_.nsAfter(2 * i));
  }
  return VKC_OK;
}

}  // namespace vkc::lite
