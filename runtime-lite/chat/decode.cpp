#include "runtime-lite/chat/decode.h"

#include "runtime-lite/chat/byte_pairs.h"
#include "runtime-lite/chat/utf8.h"

namespace vkc::chat {

vkc_status Decoder::add(int32_t token, Text& text) {
  std::string_view spelling = spellingOf(vocabulary_, static_cast<uint32_t>(token));
  if (spelling.empty()) return VKC_OK;
  if (std::exchange(dropsSpace_, false) && spelling[0] == ' ') spelling.remove_prefix(1);
  VKC_CHAT_TRY(unfinished_.add(spelling));
  size_t at = 0;
  while (at < unfinished_.size()) {
    const Character character = characterAt(unfinished_.view(), at);
    if (character.kind == Character::Unfinished) break;
    VKC_CHAT_TRY(addCharacter(text, character.code));
    at += character.size;
  }
  unfinished_.erase(0, at);
  return VKC_OK;
}

vkc_status Decoder::finish(Text& text) {
  if (unfinished_.empty()) return VKC_OK;
  unfinished_.truncate(0);
  return addCharacter(text, kReplacementCharacter);
}

}  // namespace vkc::chat
