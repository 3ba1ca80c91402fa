// Opens a tokenizer's tables, and uses each part of what is accepted.
#include <algorithm>
#include <cstring>
#include <iterator>

#include "vkc/chat.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  vkc_tokenizer* tokenizer = nullptr;
  if (vkc_tokenizer_open_memory(data, size, &tokenizer) != VKC_OK) return 0;
  const char* text =
      " it's  café e\u0301\u0323 \u1112\u1161\u11ab 123 [left] [right] \n\n<th 🙂</s> ";
  const vkc_message messages[] = {
      {"system", text}, {"user", text}, {"assistant", "a</think>\nb"}, {"user", ""}};
  int32_t tokens[256] = {};
  char decoded[64];
  size_t count = 0;
  vkc_tokenizer_encode(tokenizer, text, std::strlen(text), tokens, std::size(tokens), &count);
  // The tables' own bytes serve as text that need not be UTF-8.
  const size_t tail = std::min<size_t>(size, 32);
  vkc_tokenizer_encode(tokenizer, reinterpret_cast<const char*>(data) + size - tail, tail, tokens,
                       std::size(tokens), &count);
  vkc_tokenizer_encode_messages(tokenizer, messages, std::size(messages), tokens, std::size(tokens),
                                &count);
  vkc_tokenizer_decode(tokenizer, tokens, std::size(tokens), decoded, sizeof decoded, &count);
  vkc_tokenizer_close(tokenizer);
  return 0;
}
