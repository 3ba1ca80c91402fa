// The three steps of Unicode Standard Annex 15: decompose, order the marks, and compose.
#include "runtime-lite/chat/normalize.h"

#include "runtime-lite/chat/utf8.h"

namespace vkc::chat {
namespace {

/// That of U+FDFA, under NFKC.
constexpr uint32_t kLongestDecomposition = 18;

// A Hangul syllable is a leading consonant, a vowel, and a trailing consonant or none.
constexpr uint32_t kFirstSyllable = 0xac00;
constexpr uint32_t kFirstLead = 0x1100, kLeads = 19;
constexpr uint32_t kFirstVowel = 0x1161, kVowels = 21;
constexpr uint32_t kNoTrail = 0x11a7, kTrails = 28;

struct Part {
  uint32_t code;
  uint32_t combiningClass;
  /// Makes the sort stable.
  size_t position;
};

/// Syllables stay whole, as composing would only put them together again.
vkc_status decompose(const Normalize& form, std::string_view text, List<Part>& parts) {
  const Map decompositions(form.decompositions());
  const Map classes(form.combining_classes());
  for (size_t at = 0; at < text.size();) {
    const Character character = characterAt(text, at);
    at += character.size;
    for (uint32_t i = 0; i < kLongestDecomposition; ++i) {
      const std::optional<uint32_t> part = decompositions.find(character.code, i);
      if (!part && i > 0) break;
      const uint32_t code = part.value_or(character.code);
      VKC_CHAT_TRY(parts.push({code, classes.find(code).value_or(0), parts.size()}));
      if (!part) break;
    }
  }
  return VKC_OK;
}

void orderMarks(const List<Part>& parts) {
  for (Part* first = parts.begin(); first != parts.end();) {
    Part* end =
        std::find_if(first, parts.end(), [](const Part& part) { return part.combiningClass == 0; });
    std::sort(first, end, [](const Part& a, const Part& b) {
      return std::pair(a.combiningClass, a.position) < std::pair(b.combiningClass, b.position);
    });
    first = std::max(end, first + 1);
  }
}

std::optional<uint32_t> composite(const Normalize& form, uint32_t first, uint32_t second) {
  if (first - kFirstLead < kLeads && second - kFirstVowel < kVowels) {
    return kFirstSyllable + ((first - kFirstLead) * kVowels + second - kFirstVowel) * kTrails;
  }
  const uint32_t syllable = first - kFirstSyllable;
  if (syllable < kLeads * kVowels * kTrails && syllable % kTrails == 0 && second > kNoTrail &&
      second < kNoTrail + kTrails) {
    return first + second - kNoTrail;
  }
  return Map(form.compositions()).find(first, second);
}

void compose(const Normalize& form, List<Part>& parts) {
  Part* starter = nullptr;
  size_t kept = 0;
  for (const Part part : parts) {
    const bool reachesStarter = starter && (starter == &parts[kept - 1] ||
                                            parts[kept - 1].combiningClass < part.combiningClass);
    if (const auto code =
            reachesStarter ? composite(form, starter->code, part.code) : std::nullopt) {
      starter->code = *code;
      continue;
    }
    if (part.combiningClass == 0) starter = &parts[kept];
    parts[kept++] = part;
  }
  parts.truncate(kept);
}

}  // namespace

vkc_status normalize(const Normalize& form, std::string_view text, Text& result) {
  List<Part> parts;
  VKC_CHAT_TRY(decompose(form, text, parts));
  orderMarks(parts);
  compose(form, parts);
  for (const Part& part : parts) VKC_CHAT_TRY(addCharacter(result, part.code));
  return VKC_OK;
}

}  // namespace vkc::chat
