// A chat's messages, and the reply that is being added to them.
#pragma once

#include "runtime-lite/chat/prompt.h"
#include "runtime-lite/chat/reply.h"
#include "runtime-lite/chat/tokenizer.h"

struct vkc_chat {};

namespace vkc::chat {

/// Its calls are those of the C API.
class Conversation : public vkc_chat {
 public:
  Conversation(vkc_model* model, Tokenizer& tokenizer)
      : tokenizer_(tokenizer.retain()), generator_(model, tokenizer.tables()) {}

  [[nodiscard]] vkc_status send(const char* text, const vkc_chat_options& options);
  [[nodiscard]] vkc_status read(const char*& piece);
  [[nodiscard]] vkc_status add(const vkc_message& given);
  [[nodiscard]] vkc_status remove(size_t first, size_t count);
  size_t size() const { return entries_.size(); }
  vkc_message message(size_t index) const;

  Generator& generator() { return generator_; }
  const Generator& generator() const { return generator_; }

 private:
  struct Entry {
    Role role;
    size_t start;
  };

  vkc_status startReply(const char* text, const vkc_chat_options& options);
  void erase(size_t first, size_t count);

  const Tokenizer::Reference tokenizer_;
  Generator generator_;
  List<Entry> entries_;
  /// Each message, and a NUL after it.
  Text texts_;
  /// It is written into the last message.
  std::optional<Reply> reply_;
};

}  // namespace vkc::chat
