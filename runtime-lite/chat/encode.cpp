#include "runtime-lite/chat/encode.h"

#include "runtime-lite/chat/byte_pairs.h"
#include "runtime-lite/chat/normalize.h"
#include "runtime-lite/chat/utf8.h"

namespace vkc::chat {
namespace {

constexpr size_t kMaxTextBytes = 64 << 20;
/// No real tokenizer comes near it, but damaged steps could multiply a text without end.
constexpr uint64_t kMaxGrowth = 48;

struct Piece {
  std::string_view text;
  /// It starts the whole text.
  bool isFirst = false;
  /// As for `encode`. Only the first step is given the flags.
  const bool* isTemplate = nullptr;

  Piece part(size_t start, size_t end) const {
    return {text.substr(start, end - start), isFirst && start == 0};
  }
};

/// The longest token that `text` starts with. The sorted list is walked as a trie.
const AddedToken* longestAt(const FindTokens& step, std::string_view text) {
  const auto& tokens = *step.tokens();
  const AddedToken* longest = nullptr;
  uint32_t first = 0;
  uint32_t end = tokens.size();
  for (size_t depth = 0; depth < text.size() && first < end; ++depth) {
    const auto byteOf = [&](uint32_t i) {
      const std::string_view token = viewOf(tokens.Get(i)->text());
      return depth < token.size() ? static_cast<uint8_t>(token[depth]) : -1;
    };
    const int byte = static_cast<uint8_t>(text[depth]);
    first = firstNot(first, end, [&](uint32_t i) { return byteOf(i) < byte; });
    end = firstNot(first, end, [&](uint32_t i) { return byteOf(i) == byte; });
    if (first < end && tokens.Get(first)->text()->size() == depth + 1) longest = tokens.Get(first);
  }
  return longest;
}

/// The end of the match that starts at `start`; `start` itself if there is none.
size_t matchAt(const Split& step, std::string_view text, size_t start) {
  size_t end = start;
  for (size_t at = start, state = 1; state != 0;) {
    const bool isEnd = at == text.size();
    const Character character = isEnd ? Character{} : characterAt(text, at);
    const uint32_t kind = isEnd ? 0 : Map(step.classes()).ceiling(character.code);
    const uint16_t move = itemAt(step.transitions(), uint64_t{state} * step.class_count() + kind);
    if (move & 1) end = at;
    state = isEnd ? 0 : move / 2;
    at += character.size;
  }
  return end;
}

vkc_status replaceSpaces(const ReplaceSpaces& step, std::string_view text, Text& result) {
  for (const char byte : text) {
    VKC_CHAT_TRY(byte == ' ' ? result.add(viewOf(step.text())) : result.push(byte));
  }
  return VKC_OK;
}

vkc_status prepend(const Prepend& step, const Piece& piece, Text& result) {
  const std::string_view prefix = viewOf(step.text());
  const bool isExempt = (step.only_at_start() && !piece.isFirst) ||
                        (step.unless_present() && startsWith(piece.text, prefix));
  if (!isExempt) VKC_CHAT_TRY(result.add(prefix));
  return result.add(piece.text);
}

class Encoder {
 public:
  Encoder(const Tables& tables, size_t textBytes, Tokens& tokens)
      : steps_(*tables.steps()),
        bytePairs_(*tables.vocabulary()),
        tokens_(tokens),
        maxRewritten_(kMaxGrowth * (textBytes + 1)) {}

  /// Takes a piece through the steps from `index` on.
  vkc_status run(uint32_t index, const Piece& piece) {
    if (piece.text.empty()) return VKC_OK;
    if (index == steps_.size()) return bytePairs_.encode(piece.text, tokens_);
    const Step& step = *steps_.Get(index);
    Text rewritten;
    switch (step.action_type()) {
      case Action::FindTokens:
        return findTokens(*step.action_as_FindTokens(), index + 1, piece);
      case Action::Split:
        return split(*step.action_as_Split(), index + 1, piece);
      case Action::Normalize:
        VKC_CHAT_TRY(normalize(*step.action_as_Normalize(), piece.text, rewritten));
        break;
      case Action::ReplaceSpaces:
        VKC_CHAT_TRY(replaceSpaces(*step.action_as_ReplaceSpaces(), piece.text, rewritten));
        break;
      case Action::Prepend:
        VKC_CHAT_TRY(prepend(*step.action_as_Prepend(), piece, rewritten));
        break;
      default:
        return damagedTables();
    }
    rewritten_ += rewritten.size();
    if (rewritten_ > maxRewritten_) return damagedTables();
    return run(index + 1, {rewritten.view(), piece.isFirst});
  }

 private:
  vkc_status findTokens(const FindTokens& step, uint32_t next, const Piece& piece) {
    const std::string_view text = piece.text;
    size_t done = 0;
    for (size_t at = 0; at < text.size();) {
      const AddedToken* token = longestAt(step, text.substr(at));
      const size_t start = at;
      at += token ? token->text()->size() : 1;
      const bool* flags = piece.isTemplate;
      if (!token ||
          (token->is_control() && (!flags || std::count(flags + start, flags + at, false)))) {
        continue;
      }
      // As in the `tokenizers` package, a token counts even in space that the last one has eaten.
      done = std::min(done, start);
      const std::string_view before =
          stripEnd(text.substr(done, start - done), viewOf(token->eats_before()));
      VKC_CHAT_TRY(run(next, piece.part(done, done + before.size())));
      VKC_CHAT_TRY(tokens_.push(static_cast<int32_t>(token->token())));
      done = text.size() - stripStart(text.substr(at), viewOf(token->eats_after())).size();
    }
    return run(next, piece.part(done, text.size()));
  }

  vkc_status split(const Split& step, uint32_t next, const Piece& piece) {
    size_t done = 0;
    const auto passGap = [&](size_t end) {
      return step.drops_gaps() ? VKC_OK : run(next, piece.part(done, end));
    };
    for (size_t at = 0; at < piece.text.size();) {
      const size_t end = matchAt(step, piece.text, at);
      if (end == at) {
        at += characterAt(piece.text, at).size;
        continue;
      }
      VKC_CHAT_TRY(passGap(at));
      VKC_CHAT_TRY(run(next, piece.part(at, end)));
      done = at = end;
    }
    return passGap(piece.text.size());
  }

  const flatbuffers::Vector<flatbuffers::Offset<Step>>& steps_;
  BytePairEncoder bytePairs_;
  Tokens& tokens_;
  const uint64_t maxRewritten_;
  uint64_t rewritten_ = 0;
};

}  // namespace

vkc_status encode(const Tables& tables, std::string_view text, const bool* isTemplate,
                  Tokens& tokens) {
  if (text.size() > kMaxTextBytes) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the text is over %zu MiB", kMaxTextBytes >> 20);
  }
  return Encoder(tables, text.size(), tokens).run(0, {text, /*isFirst=*/true, isTemplate});
}

}  // namespace vkc::chat
