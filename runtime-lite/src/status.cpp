#include "runtime-lite/src/status.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace vkc::lite {
namespace {

thread_local char threadMessage[Text::kCapacity];

}  // namespace

Text& Text::append(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int wanted = std::vsnprintf(characters_ + length_, kCapacity - length_, format, arguments);
  va_end(arguments);
  length_ = std::min(length_ + std::max(wanted, 0), kCapacity - 1);
  return *this;
}

vkc_status fail(vkc_status status, const char* format, ...) {
  char message[Text::kCapacity] = {};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  std::memcpy(threadMessage, message, sizeof message);
  return status;
}

vkc_status outOfHostMemory() { return fail(VKC_ERROR_OUT_OF_MEMORY, "out of host memory"); }

const char* lastError() { return threadMessage; }

}  // namespace vkc::lite
