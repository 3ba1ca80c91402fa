// Byte-pair encoding of one piece of text.
#pragma once

#include "runtime-lite/chat/list.h"
#include "runtime-lite/chat/tables.h"

namespace vkc::chat {

/// Empty for a control token, and for one that the vocabulary lacks.
std::string_view spellingOf(const Vocabulary& vocabulary, uint32_t token);

/// It keeps its memory from one piece to the next.
class BytePairEncoder {
 public:
  explicit BytePairEncoder(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  /// Appends to `tokens`. Each merge costs the logarithm of the piece's length.
  [[nodiscard]] vkc_status encode(std::string_view piece, Tokens& tokens);

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  /// A link of a list. One that has been merged into its predecessor has no next.
  struct Symbol {
    uint32_t token;
    uint32_t previous;
    uint32_t next;
  };

  std::optional<uint32_t> findWhole(std::string_view piece) const;
  vkc_status addSymbols(std::string_view piece);
  /// Of the merge of a symbol with the next.
  std::optional<uint32_t> rankAt(uint32_t index) const;
  vkc_status offer(uint32_t index);
  vkc_status mergeAll();

  const Vocabulary& vocabulary_;
  List<Symbol> symbols_;
  /// A heap of `rank << 32 | index`, some of which are out of date.
  List<uint64_t> offers_;
};

}  // namespace vkc::chat
