// How a reader or a lowering gives up. The exception never leaves compiler/import/.
#pragma once

#include <stdexcept>

#include "compiler/support/error.h"

namespace vkc::lowering {

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Refusal(concat(parts...));
}

template <typename... Parts>
void refuseUnless(bool condition, const Parts&... parts) {
  if (!condition) refuse(parts...);
}

}  // namespace vkc::lowering
