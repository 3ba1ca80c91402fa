#include "runtime-lite/chat/conversation.h"

namespace vkc::chat {

vkc_message Conversation::message(size_t index) const {
  if (index >= size()) return {nullptr, nullptr};
  return {nameOf(entries_[index].role), &texts_[entries_[index].start]};
}

vkc_status Conversation::add(const vkc_message& given) {
  Message message = {};
  VKC_CHAT_TRY(readMessage(given, message));
  reply_.reset();
  // The text may be that of an earlier message, which moves when `texts_` grows.
  Text copy;
  VKC_CHAT_TRY(copy.append(given.text, message.text.size() + 1));
  VKC_CHAT_TRY(entries_.push({message.role, texts_.size()}));
  const vkc_status status = texts_.add(copy.view());
  if (status != VKC_OK) entries_.truncate(size() - 1);
  return status;
}

vkc_status Conversation::remove(size_t first, size_t count) {
  if (first > size() || count > size() - first) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "cannot remove %zu messages from %zu on: there are %zu",
                count, first, size());
  }
  erase(first, count);
  return VKC_OK;
}

void Conversation::erase(size_t first, size_t count) {
  reply_.reset();
  const auto startOf = [&](size_t i) { return i < size() ? entries_[i].start : texts_.size(); };
  const size_t bytes = startOf(first + count) - startOf(first);
  texts_.erase(startOf(first), bytes);
  entries_.erase(first, count);
  for (size_t i = first; i < size(); ++i) entries_[i].start -= bytes;
}

vkc_status Conversation::send(const char* text, const vkc_chat_options& options) {
  const size_t before = size();
  const vkc_status status = startReply(text, options);
  if (status != VKC_OK) erase(before, size() - before);
  return status;
}

vkc_status Conversation::startReply(const char* text, const vkc_chat_options& options) {
  VKC_CHAT_TRY(add({nameOf(Role::User), text}));
  List<Message> messages;
  for (const Entry& entry : entries_)
    VKC_CHAT_TRY(messages.push({entry.role, &texts_[entry.start]}));
  Tokens prompt;
  VKC_CHAT_TRY(encodePrompt(tokenizer_->tables(), messages, prompt));
  VKC_CHAT_TRY(add({nameOf(Role::Assistant), ""}));

  reply_.emplace(tokenizer_->tables(), generator_, options.max_tokens);
  for (size_t i = 0; i < options.stop_string_count; ++i) {
    VKC_CHAT_TRY(reply_->addStopString(options.stop_strings[i]));
  }
  return generator_.start(prompt, options);
}

vkc_status Conversation::read(const char*& piece) {
  piece = nullptr;
  if (!reply_) return VKC_OK;
  Text text;
  vkc_status status = reply_->read(text);
  const size_t start = texts_.size() - 1;
  if (status == VKC_OK) status = texts_.resize(texts_.size() + text.size());
  if (status != VKC_OK || text.empty()) {
    reply_.reset();
    return status;
  }
  *std::copy(text.begin(), text.end(), &texts_[start]) = '\0';
  piece = &texts_[start];
  return VKC_OK;
}

}  // namespace vkc::chat
