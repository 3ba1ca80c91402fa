#include "runtime-lite/src/timestamps.h"

namespace vkc::lite {

Timestamps::~Timestamps() {
  if (pool_) context_.vk.vkDestroyQueryPool(context_.device, pool_, nullptr);
}

vkc_status Timestamps::create(uint32_t count) {
  VKC_TRY(context_.timestampBits(validBits_));
  if (validBits_ == 0) return VKC_OK;
  VKC_TRY(ticks_.allocate(count));
  const VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0,
                                      VK_QUERY_TYPE_TIMESTAMP, count};
  return context_.make(context_.vk.vkCreateQueryPool, info, pool_, "create timestamps");
}

void Timestamps::reset(VkCommandBuffer commands, uint32_t first, uint32_t count) const {
  if (pool_) context_.vk.vkCmdResetQueryPool(commands, pool_, first, count);
}

void Timestamps::write(VkCommandBuffer commands, uint32_t index) const {
  if (!pool_) return;
  context_.vk.vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool_, index);
}

vkc_status Timestamps::read(uint32_t first, uint32_t count) {
  return check(context_.vk.vkGetQueryPoolResults(context_.device, pool_, first, count,
                                                 count * sizeof(uint64_t), &ticks_[first],
                                                 sizeof(uint64_t), VK_QUERY_RESULT_64_BIT),
               "read timestamps");
}

double Timestamps::nsAfter(uint32_t index) const {
  // Some Mali drivers report a period of zero, and tick at about this rate.
  constexpr double kFallbackTickNs = 52;
  const double period = context_.capabilities.properties.limits.timestampPeriod;
  const uint64_t ticks = (ticks_[index + 1] - ticks_[index]) & (UINT64_MAX >> (64 - validBits_));
  return static_cast<double>(ticks) * (period > 0 ? period : kFallbackTickNs);
}

}  // namespace vkc::lite
