// UTF-8, by code points.
#pragma once

#include "runtime-lite/chat/list.h"

namespace vkc::chat {

constexpr uint32_t kReplacementCharacter = 0xfffd;

struct Character {
  enum Kind : uint8_t { Valid, Invalid, Unfinished };

  /// U+FFFD unless it is valid.
  uint32_t code;
  /// In bytes. Unless it is valid, this covers as much as could begin a character, and at least 1.
  uint32_t size;
  Kind kind;
};

/// The character that starts at byte `at`, which must be in `text`.
Character characterAt(std::string_view text, size_t at);
[[nodiscard]] vkc_status addCharacter(Text& text, uint32_t code);
/// The error calls the text `what`.
[[nodiscard]] vkc_status checkUtf8(std::string_view text, const char* what);

std::string_view stripStart(std::string_view text, std::string_view characters);
std::string_view stripEnd(std::string_view text, std::string_view characters);

inline bool startsWith(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

}  // namespace vkc::chat
