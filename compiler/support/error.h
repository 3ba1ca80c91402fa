// Text and errors, built from anything that prints to an llvm::raw_ostream.
#pragma once

#include <string>

#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

namespace vkc {

using llvm::Error;
using llvm::Expected;

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  (stream << ... << parts);
  return text;
}

/// An error for the user, which should name the cause and the remedy.
template <typename... Parts>
Error fail(const Parts&... parts) {
  return llvm::createStringError(llvm::inconvertibleErrorCode(), llvm::Twine(concat(parts...)));
}

}  // namespace vkc
