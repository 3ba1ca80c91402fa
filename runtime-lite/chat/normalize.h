// Unicode's composed normal forms, from the tables of a bundle.
#pragma once

#include "runtime-lite/chat/list.h"
#include "runtime-lite/chat/tables.h"

namespace vkc::chat {

[[nodiscard]] vkc_status normalize(const Normalize& form, std::string_view text, Text& result);

}  // namespace vkc::chat
