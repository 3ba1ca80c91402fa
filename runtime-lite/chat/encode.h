// From text to tokens: the tokenizer's steps, and then byte-pair encoding.
#pragma once

#include "runtime-lite/chat/list.h"
#include "runtime-lite/chat/tables.h"

namespace vkc::chat {

constexpr uint32_t kMaxSteps = 16;

/// Appends the tokens of valid UTF-8. `isTemplate` may be null, or has a flag for each byte. A
/// control token is found only where all of its flags are set.
[[nodiscard]] vkc_status encode(const Tables& tables, std::string_view text, const bool* isTemplate,
                                Tokens& tokens);

}  // namespace vkc::chat
