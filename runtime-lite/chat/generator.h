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
  /// A method that feeds tokens to the model, and gives the likeliest ones to follow.
  struct Step {
    vkc_method* method = nullptr;
    /// The most tokens that it takes, and the number that it gives.
    uint32_t takes = 0;
    uint32_t gives = 0;
  };

  vkc_status findStep(const char* name, Step& step);
  /// The number of the prompt's tokens that the model's state holds and can go on from.
  vkc_status findReusable(uint32_t& count);
  /// Sets a step's inputs: `count` tokens that start at `position`.
  vkc_status feed(const Step& step, const int32_t* tokens, uint32_t count, uint32_t position);
  /// Runs a step that has been fed. `sampled_` gets the tokens from `position` on.
  vkc_status sample(const Step& step, uint32_t position);
  vkc_status prefill();
  vkc_status decode();
  /// Fills `draft_` with the last token and a guess of those after it, if there is a good one.
  bool draft();

  vkc_model* const model_;
  const Tables& tables_;
  Step prefill_;
  Step decode_;
  /// These two may have no method.
  Step decodeGreedily_;
  Step verify_;
  vkc_method* drawFromAll_ = nullptr;
  vkc_method* drawFromTopK_ = nullptr;
  vkc_method* recall_ = nullptr;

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
