#include "runtime-lite/tools/chat.h"

#include <cstdio>
#include <cstring>
#include <iostream>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

namespace vkc::lite {
namespace {

Status statusOf(vkc_status code) { return {code, code == VKC_OK ? "" : vkc_chat_last_error()}; }

Status print(const char* text) {
  if (std::fputs(text, stdout) >= 0 && std::fflush(stdout) == 0) return VKC_OK;
  return {VKC_ERROR_IO, "cannot write to standard output"};
}

class Chat {
 public:
  explicit Chat(const ChatOptions& options) : options_(options) {}

  Status open() {
    VKC_OR_RETURN(session_.openBundle(options_.session));
    vkc_tokenizer* tokenizer = nullptr;
    if (const vkc_status code = vkc_tokenizer_open(session_.bundle().get(), &tokenizer)) {
      return {code, options_.session.bundle + ": " + vkc_chat_last_error()};
    }
    tokenizer_.adopt(tokenizer);
    VKC_OR_RETURN(session_.checkWeights());
    VKC_OR_RETURN(session_.loadModel(options_.session));
    vkc_chat* chat = nullptr;
    VKC_OR_RETURN(statusOf(vkc_chat_create(session_.model().get(), tokenizer, &chat)));
    chat_.adopt(chat);
    if (!options_.system) return VKC_OK;
    return statusOf(vkc_chat_add(chat, "system", options_.system->c_str()));
  }

  Status answer(const std::string& message) {
    if (message.find('\0') != std::string::npos) {
      return invalid("the message has a NUL character; is the text UTF-8?");
    }
    const double start = nowMs();
    VKC_OR_RETURN(send(message));
    const char* piece = nullptr;
    vkc_status code = vkc_chat_read(chat_.get(), &piece);
    const double firstPiece = nowMs();
    for (; piece; code = vkc_chat_read(chat_.get(), &piece)) VKC_OR_RETURN(print(piece));
    VKC_OR_RETURN(print("\n"));
    if (options_.stats) printStats(firstPiece - start, nowMs() - firstPiece);
    if (code != VKC_ERROR_CONTEXT_FULL) return statusOf(code);
    std::fprintf(stderr, "warning: %s\n", vkc_chat_last_error());
    return VKC_OK;
  }

 private:
  /// Forgets the oldest turns until the message and a reply of some length have room.
  Status send(const std::string& message) {
    std::vector<const char*> stops;
    for (const std::string& stop : options_.stopStrings) stops.push_back(stop.c_str());
    vkc_chat_options reply = options_.reply;
    reply.stop_strings = stops.data();
    reply.stop_string_count = stops.size();

    std::vector<vkc_message> messages;
    for (size_t i = 0; i < vkc_chat_message_count(chat_.get()); ++i) {
      messages.push_back(vkc_chat_message(chat_.get(), i));
    }
    messages.push_back({"user", message.c_str()});
    const size_t context = vkc_tokenizer_context_length(tokenizer_.get());
    const size_t room =
        reply.max_tokens > 0 ? std::min<size_t>(reply.max_tokens, context / 2) : context / 8;
    const size_t first = options_.system ? 1 : 0;
    size_t forgotten = 0;
    size_t tokens = 0;
    while (true) {
      VKC_OR_RETURN(statusOf(vkc_tokenizer_encode_messages(tokenizer_.get(), messages.data(),
                                                           messages.size(), nullptr, 0, &tokens)));
      if (tokens + room <= context || messages.size() == first + 1) break;
      messages.erase(messages.begin() + first, messages.begin() + first + 2);
      forgotten += 2;
    }
    if (tokens >= context) {
      return {VKC_ERROR_CONTEXT_FULL, "the prompt has " + std::to_string(tokens) +
                                          " tokens, which leaves no room in a context of " +
                                          std::to_string(context) +
                                          "; export with a longer --length"};
    }
    if (forgotten > 0) {
      std::fprintf(stderr, "warning: forgot the oldest %zu messages to make room\n", forgotten);
      VKC_OR_RETURN(statusOf(vkc_chat_remove(chat_.get(), first, forgotten)));
    }
    return statusOf(vkc_chat_send(chat_.get(), message.c_str(), &reply));
  }

  void printStats(double firstMs, double restMs) const {
    const vkc_chat_counts& counts = *vkc_chat_last_counts(chat_.get());
    std::fprintf(stderr,
                 "prompt: %u tokens, %u reused, %.1f ms; reply: %u tokens, %u steps, %.1f ms\n",
                 counts.prompt_tokens, counts.reused_tokens, firstMs, counts.reply_tokens,
                 counts.steps, restMs);
  }

  const ChatOptions& options_;
  Session session_;
  runtime::detail::Handle<vkc_tokenizer, vkc_tokenizer_close> tokenizer_;
  runtime::detail::Handle<vkc_chat, vkc_chat_destroy> chat_;
};

/// The next line that is not blank, without a byte-order mark or a carriage return.
bool readMessage(std::string& line) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  do {
    if (isatty(fileno(stdin))) std::fputs("> ", stderr);
    if (!std::getline(std::cin, line)) return false;
    if (line.rfind(kByteOrderMark, 0) == 0) line.erase(0, kByteOrderMark.size());
    if (!line.empty() && line.back() == '\r') line.pop_back();
  } while (line.find_first_not_of(" \t") == std::string::npos);
  return true;
}

}  // namespace

Status checkChatOptions(const ChatOptions& options, bool limitsTokens) {
  const vkc_chat_options& reply = options.reply;
  const auto isShare = [](float value) { return value >= 0 && value <= 1; };
  if (limitsTokens && reply.max_tokens == 0) return invalid("--max-tokens must be at least 1");
  if (!(reply.temperature >= 0)) return invalid("--temperature must be 0 or more");
  if (!isShare(reply.top_p)) return invalid("--top-p must be from 0 to 1");
  if (!isShare(reply.min_p)) return invalid("--min-p must be from 0 to 1");
  if (!(reply.repetition_penalty > 0)) return invalid("--repetition-penalty must be over 0");
  if (reply.temperature == 0 &&
      (reply.top_k > 0 || reply.top_p < 1 || reply.min_p > 0 || reply.seed >= 0)) {
    std::fputs("warning: --top-k, --top-p, --min-p and --seed change nothing at --temperature 0\n",
               stderr);
  }
  return VKC_OK;
}

Status runChat(const ChatOptions& options) {
  Chat chat(options);
  VKC_OR_RETURN(chat.open());
  if (options.prompt) return chat.answer(*options.prompt);
  size_t refused = 0;
  for (std::string line; readMessage(line);) {
    const Status status = chat.answer(line);
    if (status) continue;
    // The conversation outlives a message that is too long, or is not UTF-8.
    if (status.code() != VKC_ERROR_CONTEXT_FULL && status.code() != VKC_ERROR_INVALID_ARGUMENT) {
      return status;
    }
    std::fprintf(stderr, "error: %s\n", status.message().c_str());
    ++refused;
  }
  return refused == 0 ? VKC_OK : invalid(std::to_string(refused) + " of the messages had no reply");
}

}  // namespace vkc::lite
