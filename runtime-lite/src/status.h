// Failures: a status that is returned, and a message that the thread keeps.
#pragma once

#include <cstddef>

#include "vkc/runtime.h"

#ifdef __GNUC__
#define VKC_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define VKC_PRINTF(format_at, first_at)
#endif

/// Returns from the calling function if `call` fails.
#define VKC_TRY(call)                                           \
  do {                                                          \
    if (const vkc_status failure = (call); failure != VKC_OK) { \
      return failure;                                           \
    }                                                           \
  } while (false)

namespace vkc::lite {

/// A message that is built up without allocating, and is cut short if it grows too long.
class Text {
 public:
  Text& append(const char* format, ...) VKC_PRINTF(2, 3);
  /// Appends `separator` unless the text is empty.
  Text& separate(const char* separator) { return length_ == 0 ? *this : append("%s", separator); }
  const char* str() const { return characters_; }

  static constexpr size_t kCapacity = 1024;

 private:
  char characters_[kCapacity] = {};
  size_t length_ = 0;
};

/// Sets the thread's message, which may itself be among the arguments, and returns `status`.
[[nodiscard]] vkc_status fail(vkc_status status, const char* format, ...) VKC_PRINTF(2, 3);
[[nodiscard]] vkc_status outOfHostMemory();
const char* lastError();

}  // namespace vkc::lite
