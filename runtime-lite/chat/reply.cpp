#include "runtime-lite/chat/reply.h"

#include "runtime-lite/chat/utf8.h"

namespace vkc::chat {

Reply::Reply(const Tables& tables, Generator& generator, uint32_t maxTokens)
    : tables_(tables),
      generator_(generator),
      maxTokens_(maxTokens),
      decoder_(*tables.vocabulary(), tables.vocabulary()->drops_first_space() &&
                                         !tables.chat_template()->continues_text()) {}

vkc_status Reply::addStopString(const char* text) {
  if (!text || !*text) return fail(VKC_ERROR_INVALID_ARGUMENT, "a stop string is empty");
  VKC_CHAT_TRY(checkUtf8(text, "a stop string"));
  return stopStrings_.append(text, std::strlen(text) + 1);
}

vkc_status Reply::read(Text& text) {
  VKC_CHAT_TRY(generator_.checkNotCancelled());
  size_t size = 0;
  while (size == 0 && !end_) {
    VKC_CHAT_TRY(takeToken());
    size = findSafeBytes();
  }
  if (size == 0 && *end_ == VKC_ERROR_CONTEXT_FULL) {
    return fail(*end_, "the reply has filled the context of %u tokens", tables_.context_length());
  }
  VKC_CHAT_TRY(text.append(held_.begin(), size));
  held_.erase(0, size);
  return VKC_OK;
}

vkc_status Reply::takeToken() {
  int32_t token = 0;
  VKC_CHAT_TRY(generator_.next(token));
  const auto& stops = *tables_.stop_tokens();
  if (std::find(stops.begin(), stops.end(), static_cast<uint32_t>(token)) != stops.end()) {
    end_ = VKC_OK;
  } else {
    VKC_CHAT_TRY(decoder_.add(token, held_));
    // A NUL would cut the C string short.
    held_.truncate(std::remove(held_.begin(), held_.end(), '\0') - held_.begin());
    if (generator_.isFull()) end_ = VKC_ERROR_CONTEXT_FULL;
    if (++generator_.counts().reply_tokens == maxTokens_) end_ = VKC_OK;
  }
  return end_ ? decoder_.finish(held_) : VKC_OK;
}

size_t Reply::findSafeBytes() {
  size_t safe = held_.size();
  for (size_t at = 0; at < held_.size(); ++at) {
    const std::string_view rest = held_.view().substr(at);
    for (const char* next = stopStrings_.begin(); next != stopStrings_.end();) {
      const std::string_view stop = next;
      next += stop.size() + 1;
      if (startsWith(rest, stop)) {
        end_ = VKC_OK;
        return at;
      }
      if (!end_ && startsWith(stop, rest)) safe = std::min(safe, at);
    }
  }
  return safe;
}

}  // namespace vkc::chat
