// What the host gives the sampler, which is part of the model. docs/chat.md lists the inputs.
#pragma once

#include "runtime-lite/chat/status.h"

namespace vkc::chat {

class Sampling {
 public:
  /// The inverse temperature, top-p and min-p.
  static constexpr uint32_t kSettingCount = 3;
  /// A draw takes one number for a block of the vocabulary, and one for a token in it.
  static constexpr uint32_t kNumbersPerDraw = 2;

  [[nodiscard]] vkc_status configure(const vkc_chat_options& options, uint32_t maxTopK,
                                     uint32_t maxDraws);

  bool isGreedy() const { return isGreedy_; }
  /// 0 for none.
  int32_t topK() const { return topK_; }
  const float* penalty() const { return &penalty_; }
  const float* settings() const { return settings_; }
  /// The GPU makes this many draws for each token, and keeps one that top-p allows.
  uint32_t draws() const { return draws_; }
  /// A uniform number from 0 up to 1 for the token at `position`. It depends on nothing else but
  /// the seed, so a reply is the same however its tokens are grouped into steps.
  float uniform(uint32_t position, uint32_t index) const;

 private:
  float settings_[kSettingCount] = {};
  int32_t topK_ = 0;
  float penalty_ = 1;
  bool isGreedy_ = true;
  uint32_t draws_ = 1;
  uint64_t key_ = 0;
};

}  // namespace vkc::chat
