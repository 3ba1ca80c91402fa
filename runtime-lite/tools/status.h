// The tools' failures. Each carries its message, as a failure of the C API does in runtime.hpp.
#pragma once

#include "vkc/runtime.hpp"

/// Returns from the calling function if `call`, of the tools or of the C API, fails.
#define VKC_OR_RETURN(call)                                                \
  do {                                                                     \
    if (::vkc::runtime::Status outcome = (call); !outcome) return outcome; \
  } while (false)

namespace vkc::lite {

using runtime::Status;

inline Status invalid(std::string message) {
  return {VKC_ERROR_INVALID_ARGUMENT, std::move(message)};
}

}  // namespace vkc::lite
