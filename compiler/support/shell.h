// Text for a command that the user is to copy.
#pragma once

#include <string>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {

/// `text` as one word of a POSIX shell, quoted only if it must be.
inline std::string shellWord(llvm::StringRef text) {
  const auto isPlain = [](char c) {
    return llvm::isAlnum(c) || llvm::StringRef("%+,-./:=@_").contains(c);
  };
  if (!text.empty() && llvm::all_of(text, isPlain)) return text.str();
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

}  // namespace vkc
