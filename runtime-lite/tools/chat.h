// The subcommand `chat` of vkc and vkc-run.
#pragma once

#include <optional>

#include "runtime-lite/tools/session.h"
#include "vkc/chat.h"

namespace vkc::lite {

struct ChatOptions {
  SessionOptions session;
  /// Without it, each line of the standard input is a message.
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  vkc_chat_options reply = vkc_chat_options_default();
  std::vector<std::string> stopStrings;
  /// Print each reply's counts and times to stderr.
  bool stats = false;
};

/// Fails if an option is wrong for any bundle.
Status checkChatOptions(const ChatOptions& options, bool limitsTokens);
/// Writes each reply to the standard output as it comes, and a newline after it.
Status runChat(const ChatOptions& options);

}  // namespace vkc::lite
