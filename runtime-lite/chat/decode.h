// From tokens to whole characters. A token may end in the middle of one.
#pragma once

#include "runtime-lite/chat/list.h"
#include "runtime-lite/chat/tables.h"

namespace vkc::chat {

class Decoder {
 public:
  /// `dropsFirstSpace` is as in the vocabulary, for tokens that start a text.
  Decoder(const Vocabulary& vocabulary, bool dropsFirstSpace)
      : vocabulary_(vocabulary), dropsSpace_(dropsFirstSpace) {}

  /// Appends the characters that `token` completes.
  [[nodiscard]] vkc_status add(int32_t token, Text& text);
  /// Appends U+FFFD if a character was left unfinished.
  [[nodiscard]] vkc_status finish(Text& text);

 private:
  const Vocabulary& vocabulary_;
  bool dropsSpace_;
  Text unfinished_;
};

}  // namespace vkc::chat
