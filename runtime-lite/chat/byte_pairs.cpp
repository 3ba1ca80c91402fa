#include "runtime-lite/chat/byte_pairs.h"

#include <functional>

#include "runtime-lite/chat/utf8.h"

namespace vkc::chat {

std::string_view spellingOf(const Vocabulary& vocabulary, uint32_t token) {
  const uint32_t start = itemAt(vocabulary.spelling_starts(), token);
  const uint32_t end = itemAt(vocabulary.spelling_starts(), uint64_t{token} + 1);
  if (start >= end || end > vocabulary.spellings()->size()) return {};
  return {reinterpret_cast<const char*>(vocabulary.spellings()->data()) + start, end - start};
}

vkc_status BytePairEncoder::encode(std::string_view piece, Tokens& tokens) {
  if (const auto whole = findWhole(piece)) return tokens.push(static_cast<int32_t>(*whole));
  VKC_CHAT_TRY(addSymbols(piece));
  if (symbols_.empty()) return VKC_OK;
  symbols_.back().next = kNone;
  VKC_CHAT_TRY(mergeAll());
  for (uint32_t i = 0; i != kNone; i = symbols_[i].next) {
    VKC_CHAT_TRY(tokens.push(static_cast<int32_t>(symbols_[i].token)));
  }
  return VKC_OK;
}

std::optional<uint32_t> BytePairEncoder::findWhole(std::string_view piece) const {
  const auto& sorted = *vocabulary_.whole_pieces();
  const auto spelling = [&](uint32_t i) { return spellingOf(vocabulary_, sorted.Get(i)); };
  const uint32_t index =
      firstNot(0, sorted.size(), [&](uint32_t i) { return spelling(i) < piece; });
  if (index == sorted.size() || spelling(index) != piece) return std::nullopt;
  return sorted.Get(index);
}

vkc_status BytePairEncoder::addSymbols(std::string_view piece) {
  const auto add = [&](std::optional<uint32_t> token) {
    const auto index = static_cast<uint32_t>(symbols_.size());
    return token ? symbols_.push({*token, index == 0 ? kNone : index - 1, index + 1}) : VKC_OK;
  };
  symbols_.truncate(0);
  for (size_t at = 0; at < piece.size();) {
    const Character character = characterAt(piece, at);
    if (const auto token = Map(vocabulary_.characters()).find(character.code)) {
      VKC_CHAT_TRY(add(token));
    } else {
      for (const char byte : piece.substr(at, character.size)) {
        VKC_CHAT_TRY(add(Map(vocabulary_.bytes()).find(static_cast<uint8_t>(byte))));
      }
    }
    at += character.size;
  }
  return VKC_OK;
}

std::optional<uint32_t> BytePairEncoder::rankAt(uint32_t index) const {
  if (index == kNone || symbols_[index].next == kNone) return std::nullopt;
  const Symbol& left = symbols_[index];
  return Map(vocabulary_.merges()).find(left.token, symbols_[left.next].token);
}

vkc_status BytePairEncoder::offer(uint32_t index) {
  const std::optional<uint32_t> rank = rankAt(index);
  if (!rank) return VKC_OK;
  VKC_CHAT_TRY(offers_.push(uint64_t{*rank} << 32 | index));
  std::push_heap(offers_.begin(), offers_.end(), std::greater<>());
  return VKC_OK;
}

vkc_status BytePairEncoder::mergeAll() {
  for (uint32_t i = 0; i < symbols_.size(); ++i) VKC_CHAT_TRY(offer(i));
  while (!offers_.empty()) {
    std::pop_heap(offers_.begin(), offers_.end(), std::greater<>());
    const auto index = static_cast<uint32_t>(offers_.back());
    const uint32_t merged = itemAt(vocabulary_.merged(), offers_.back() >> 32);
    offers_.truncate(offers_.size() - 1);
    // As in the `tokenizers` package, an offer stands while the pair there gives the same token.
    const std::optional<uint32_t> rank = rankAt(index);
    if (!rank || itemAt(vocabulary_.merged(), *rank) != merged) continue;

    Symbol& symbol = symbols_[index];
    symbol.token = merged;
    symbol.next = std::exchange(symbols_[symbol.next].next, kNone);
    if (symbol.next != kNone) symbols_[symbol.next].previous = index;
    VKC_CHAT_TRY(offer(symbol.previous));
    VKC_CHAT_TRY(offer(index));
  }
  return VKC_OK;
}

}  // namespace vkc::chat
