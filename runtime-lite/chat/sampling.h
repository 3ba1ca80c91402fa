// What the host gives the sampler, which is part of the model. docs/chat.md lists the inputs.
#pragma once

#include "runtime-lite/chat/status.h"

namespace vkc::chat {

class Sampling {
 public:
  /// The inverse temperature, top-k, top-p, min-p and the repetition penalty.
  static constexpr uint32_t kSettingCount = 5;
  /// A draw takes one number for a block of the vocabulary, and one for a token in it.
  static constexpr uint32_t kNumbersPerDraw = 2;

  [[nodiscard]] vkc_status configure(const vkc_chat_options& options, uint32_t maxTopK,
                                     uint32_t maxDraws);

  const float* settings() const { return settings_; }
  /// The GPU makes this many draws for each token, and keeps the first that top-p allows.
  uint32_t draws() const { return draws_; }
  /// A uniform number from 0 up to 1 for the token at `position`. It depends on nothing else but
  /// the seed, so a reply is the same however its tokens are grouped into steps.
  float uniform(uint32_t position, uint32_t index) const;

 private:
  float settings_[kSettingCount] = {};
  uint32_t draws_ = 1;
  uint64_t key_ = 0;
};

}  // namespace vkc::chat
