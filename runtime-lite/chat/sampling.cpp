#include "runtime-lite/chat/sampling.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>

namespace vkc::chat {
namespace {

/// Below it, the inverse would take logits out of float's range.
constexpr float kLeastTemperature = 1e-6F;
/// The chance that top-p allows none of the draws, so that the likeliest token is taken.
constexpr float kChanceOfNoDraw = 1e-6F;

/// The output function of SplitMix64.
uint64_t mix(uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

uint64_t newSeed() {
  static std::atomic<uint32_t> calls{0};
  return mix(std::chrono::system_clock::now().time_since_epoch().count()) + calls++;
}

vkc_status checkRange(const char* name, float value, float low, float high) {
  if (value >= low && value <= high) return VKC_OK;
  return fail(VKC_ERROR_INVALID_ARGUMENT, "%s must be from %g to %g, not %g", name, low, high,
              value);
}

}  // namespace

vkc_status Sampling::configure(const vkc_chat_options& options, uint32_t maxTopK,
                               uint32_t maxDraws) {
  const auto topK = static_cast<float>(options.top_k);
  VKC_CHAT_TRY(checkRange("the temperature", options.temperature, 0, 1000));
  VKC_CHAT_TRY(checkRange("top-k", topK, 0, static_cast<float>(maxTopK)));
  VKC_CHAT_TRY(checkRange("top-p", options.top_p, 0, 1));
  VKC_CHAT_TRY(checkRange("min-p", options.min_p, 0, 1));
  VKC_CHAT_TRY(checkRange("the repetition penalty", options.repetition_penalty, 0.01F, 100));

  isGreedy_ = options.temperature < kLeastTemperature || options.top_k == 1 || options.top_p == 0;
  topK_ = static_cast<int32_t>(options.top_k);
  penalty_ = options.repetition_penalty;
  const float settings[] = {1 / std::max(options.temperature, kLeastTemperature), options.top_p,
                            options.min_p};
  std::copy_n(settings, kSettingCount, settings_);

  // Each draw from the whole vocabulary lands in the nucleus with a chance of at least top-p.
  const float miss = topK_ > 0 ? 0 : 1 - options.top_p;
  draws_ = 1;
  for (float none = miss; none > kChanceOfNoDraw && draws_ < maxDraws; none *= miss) ++draws_;
  key_ = mix(options.seed < 0 ? newSeed() : static_cast<uint64_t>(options.seed));
  return VKC_OK;
}

float Sampling::uniform(uint32_t position, uint32_t index) const {
  const uint64_t bits = mix(mix(key_ + position) + index);
  return std::ldexp(static_cast<float>(bits >> 40), -24);
}

}  // namespace vkc::chat
