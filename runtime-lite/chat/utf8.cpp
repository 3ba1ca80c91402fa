#include "runtime-lite/chat/utf8.h"

namespace vkc::chat {

Character characterAt(std::string_view text, size_t at) {
  const auto lead = static_cast<uint8_t>(text[at]);
  if (lead < 0x80) return {lead, 1, Character::Valid};
  if (lead < 0xc2 || lead > 0xf4) return {kReplacementCharacter, 1, Character::Invalid};
  const uint32_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates, and code points past U+10FFFF.
  uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  uint32_t code = lead & (0x7f >> size);
  for (uint32_t i = 1; i < size; ++i, low = 0x80, high = 0xbf) {
    if (at + i == text.size()) return {kReplacementCharacter, i, Character::Unfinished};
    const auto byte = static_cast<uint8_t>(text[at + i]);
    if (byte < low || byte > high) return {kReplacementCharacter, i, Character::Invalid};
    code = code << 6 | (byte & 0x3f);
  }
  return {code, size, Character::Valid};
}

vkc_status addCharacter(Text& text, uint32_t code) {
  if (code < 0x80) return text.push(static_cast<char>(code));
  const uint32_t size = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  char bytes[4];
  for (uint32_t i = size - 1; i > 0; --i, code >>= 6) {
    bytes[i] = static_cast<char>(0x80 | (code & 0x3f));
  }
  bytes[0] = static_cast<char>(0xff00 >> size | code);
  return text.append(bytes, size);
}

vkc_status checkUtf8(std::string_view text, const char* what) {
  for (size_t at = 0; at < text.size();) {
    const Character character = characterAt(text, at);
    if (character.kind != Character::Valid) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "%s is not UTF-8, at byte %zu", what, at);
    }
    at += character.size;
  }
  return VKC_OK;
}

std::string_view stripStart(std::string_view text, std::string_view characters) {
  while (!text.empty()) {
    const std::string_view first = text.substr(0, characterAt(text, 0).size);
    if (characters.find(first) == std::string_view::npos) break;
    text.remove_prefix(first.size());
  }
  return text;
}

std::string_view stripEnd(std::string_view text, std::string_view characters) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && (text[last] & 0xc0) == 0x80) --last;
    if (characters.find(text.substr(last)) == std::string_view::npos) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace vkc::chat
