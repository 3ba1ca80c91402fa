// A reply as it is written: its tokens become pieces of text, until something stops it.
#pragma once

#include "runtime-lite/chat/decode.h"
#include "runtime-lite/chat/generator.h"

namespace vkc::chat {

class Reply {
 public:
  Reply(const Tables& tables, Generator& generator, uint32_t maxTokens);

  [[nodiscard]] vkc_status addStopString(const char* text);
  /// Appends the next piece to `text`, or nothing at the end. It is not to be called after that.
  [[nodiscard]] vkc_status read(Text& text);

 private:
  vkc_status takeToken();
  /// The bytes at the start of `held_` that can be no part of a stop string. A whole stop string
  /// ends the reply.
  size_t findSafeBytes();

  const Tables& tables_;
  Generator& generator_;
  const uint32_t maxTokens_;
  Decoder decoder_;
  /// Each ends with a NUL.
  Text stopStrings_;
  /// Decoded, and not yet read.
  Text held_;
  /// Set once there will be no more tokens. The reader gets it after the last piece.
  std::optional<vkc_status> end_;
};

}  // namespace vkc::chat
