// Failures: a status that is returned, and a message that the thread keeps.
#pragma once

#include "vkc/chat.h"

/// Returns from the calling function if `call` fails.
#define VKC_CHAT_TRY(call)                                      \
  do {                                                          \
    if (const vkc_status failure = (call); failure != VKC_OK) { \
      return failure;                                           \
    }                                                           \
  } while (false)

namespace vkc::chat {

/// Sets the thread's message, and returns `status`.
#ifdef __GNUC__
__attribute__((format(printf, 2, 3)))
#endif
vkc_status
fail(vkc_status status, const char* format, ...);
vkc_status outOfMemory();
vkc_status damagedTables();
/// Passes on the status of a call to runtime-lite, with its message.
vkc_status fromRuntime(vkc_status status);
const char* lastError();

}  // namespace vkc::chat
