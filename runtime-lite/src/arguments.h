// What each function of the C API does with its arguments first.
#pragma once

#include <algorithm>
#include <cstring>

#include "runtime-lite/src/status.h"

/// Fails unless the pointers that `condition` tests are there.
#define VKC_NEED(condition) \
  if (!(condition)) return vkc::lite::nullArgument(__func__)

namespace vkc::lite {

inline vkc_status nullArgument(const char* function) {
  return fail(VKC_ERROR_INVALID_ARGUMENT, "%s was given a null pointer", function);
}

/// Lays the fields that the app was compiled with over the defaults in `options`.
template <typename Options>
vkc_status readOptions(const Options* given, Options& options) {
  if (!given) return VKC_OK;
  if (given->struct_size < sizeof given->struct_size) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the struct_size of the options is not set");
  }
  std::memcpy(&options, given, std::min(given->struct_size, sizeof options));
  return VKC_OK;
}

}  // namespace vkc::lite
