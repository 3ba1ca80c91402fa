// The loop that runs a chat bundle's methods, from a prompt's tokens to those of the reply.
#pragma once

#include <atomic>

#include "runtime-lite/chat/list.h"
#include "runtime-lite/chat/sampling.h"
#include "runtime-lite/chat/tables.h"

namespace vkc::chat {

class Generator {
 public:
  Generator(vkc_model* model, const Tables& tables) : model_(model), tables_(tables) {}

  /// Finds the methods, and checks that they are those of a chat.
  [[nodiscard]] vkc_status create();
  /// Takes over `prompt`. It runs nothing.
  [[nodiscard]] vkc_status start(Tokens& prompt, const vkc_chat_options& options);
  /// Gives the reply's next token, and runs the model unless an earlier step has made it.
  [[nodiscard]] vkc_status next(int32_t& token);
  /// The context has no room for another token, and `next` is not to be called.
  bool isFull() const { return given_ == tables_.context_length(); }

  /// Any thread may call it.
  void cancel() { cancelled_ = true; }
  [[nodiscard]] vkc_status checkNotCancelled() const;
  vkc_chat_counts& counts() { return counts_; }
  const vkc_chat_counts& counts() const { return counts_; }

 private:
  /// A method that feeds tokens to the model, and samples.
  struct Step {
    vkc_method* method = nullptr;
    /// The most tokens that it takes, and the number that it gives.
    uint32_t takes = 0;
    uint32_t gives = 0;
  };

  vkc_status findStep(const char* name, Step& step);
  /// The number of the prompt's tokens that the model's state holds and can go on from.
  vkc_status findReusable(uint32_t& count);
  /// Feeds `count` tokens at `position`. `sampled_` gets those from position `firstSampled` on.
  vkc_status run(const Step& step, const int32_t* tokens, uint32_t count, uint32_t position,
                 uint32_t firstSampled);
  vkc_status prefill();
  vkc_status decode();
  /// Fills `draft_` with the last token and a guess of those after it, if there is a good one.
  bool draft();

  vkc_model* const model_;
  const Tables& tables_;
  Step prefill_;
  Step decode_;
  /// It has no method if the model cannot speculate.
  Step verify_;
  vkc_method* recall_ = nullptr;
  uint32_t maxDraws_ = 0;

  Sampling sampling_;
  bool speculates_ = false;
  std::atomic<bool> cancelled_{false};
  vkc_chat_counts counts_ = {};
  /// The prompt and the reply. The model has been fed all but the last.
  Tokens sequence_;
  /// The first of them that `next` has not given.
  size_t given_ = 0;
  Tokens draft_;
  Tokens sampled_;
  List<float> uniforms_;
};

}  // namespace vkc::chat
