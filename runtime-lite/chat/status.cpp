#include "runtime-lite/chat/status.h"

#include <cstdarg>
#include <cstdio>

namespace vkc::chat {
namespace {

thread_local char lastMessage[1024];

}  // namespace

vkc_status fail(vkc_status status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(lastMessage, sizeof lastMessage, format, arguments);
  va_end(arguments);
  return status;
}

vkc_status outOfMemory() { return fail(VKC_ERROR_OUT_OF_MEMORY, "out of host memory"); }

vkc_status damagedTables() {
  return fail(VKC_ERROR_INVALID_BUNDLE, "the tokenizer is damaged; export the model again");
}

vkc_status fromRuntime(vkc_status status) {
  return status == VKC_OK ? status : fail(status, "%s", vkc_last_error());
}

const char* lastError() { return lastMessage; }

}  // namespace vkc::chat
