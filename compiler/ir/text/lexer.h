// Cuts the IR's text form into tokens. Line ends are white space, and `//` starts a comment.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/support/error.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

namespace vkc {

/// Thrown by the lexer and the parsers, and caught by parseModule.
struct SyntaxError {
  const char* position;
  std::string message;
};

class Lexer {
 public:
  explicit Lexer(llvm::StringRef text);

  /// The next token: a word, a number, a string, a name with its sigil, or one sign. It is empty at
  /// the end of the text.
  llvm::StringRef peek() const { return token_; }
  llvm::StringRef take();
  /// Takes the next token if it is `text`.
  bool accept(llvm::StringRef text);
  void expect(llvm::StringRef text);

  /// These take a token of one kind.
  int64_t integer(int64_t least, int64_t most);
  unsigned count() { return integer(0, INT32_MAX); }
  double real();
  std::string string();
  /// Without the sigil.
  std::string name(char sigil);

  /// Takes `open`, items with commas between them, and `close`.
  void list(llvm::StringRef open, llvm::StringRef close, llvm::function_ref<void()> item);

  template <typename... Parts>
  [[noreturn]] static void reject(llvm::StringRef token, const Parts&... parts) {
    throw SyntaxError{token.data(), concat(parts...)};
  }
  /// Rejects the next token, saying what should have been there.
  [[noreturn]] void expected(llvm::StringRef what) const;

 private:
  llvm::StringRef token_;
  llvm::StringRef rest_;
};

}  // namespace vkc
