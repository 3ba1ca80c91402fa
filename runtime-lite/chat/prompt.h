// From messages to the tokens of a prompt, by the chat template.
#pragma once

#include "runtime-lite/chat/list.h"
#include "runtime-lite/chat/tables.h"

namespace vkc::chat {

struct Message {
  Role role;
  std::string_view text;
};

/// Checks the role and the text. `message` points into `given`.
[[nodiscard]] vkc_status readMessage(const vkc_message& given, Message& message);
const char* nameOf(Role role);

[[nodiscard]] vkc_status encodePrompt(const Tables& tables, const List<Message>& messages,
                                      Tokens& tokens);

}  // namespace vkc::chat
