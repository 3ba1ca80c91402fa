#include "compiler/ir/text/lexer.h"

#include <cmath>

#include "compiler/ir/text/text_names.h"

namespace vkc {
namespace {

using llvm::StringRef;

size_t tokenLength(StringRef text) {
  if (text.empty()) return 0;
  if (text.front() == '"') {
    size_t end = text.find_first_of("\"\n", 1);
    if (end == StringRef::npos || text[end] != '"') Lexer::reject(text, "the string has no end");
    return end + 1;
  }
  if (!isNameCharacter(text.front()) && !StringRef("%$@").contains(text.front())) return 1;
  size_t length = 1;
  auto isExponentSign = [&] {
    return llvm::isDigit(text.front()) && text[length - 1] == 'e' &&
           (text[length] == '-' || text[length] == '+');
  };
  while (length < text.size() && (isNameCharacter(text[length]) || isExponentSign())) ++length;
  return length;
}

}  // namespace

Lexer::Lexer(StringRef text) : rest_(text) { take(); }

StringRef Lexer::take() {
  StringRef taken = token_;
  for (rest_ = rest_.ltrim(); rest_.take_front(2) == "//"; rest_ = rest_.ltrim()) {
    rest_ = rest_.substr(rest_.find_first_of("\r\n"));
  }
  token_ = rest_.take_front(tokenLength(rest_));
  rest_ = rest_.drop_front(token_.size());
  return taken;
}

bool Lexer::accept(StringRef text) {
  if (token_ != text) return false;
  take();
  return true;
}

void Lexer::expect(StringRef text) {
  if (!accept(text)) expected(concat('\'', text, '\''));
}

void Lexer::expected(StringRef what) const {
  if (token_.empty()) reject(token_, "expected ", what, ", but the text ends");
  std::string found;
  llvm::raw_string_ostream out(found);
  llvm::printEscapedString(token_.take_front(40), out);
  reject(token_, "expected ", what, ", not '", found, '\'');
}

int64_t Lexer::integer(int64_t least, int64_t most) {
  const bool negative = accept("-");
  uint64_t size = 0;
  const bool malformed = token_.getAsInteger(10, size) || size > uint64_t{INT64_MAX} + negative;
  const auto value = static_cast<int64_t>(negative ? 0 - size : size);
  if (malformed || value < least || value > most) {
    expected(concat("an integer from ", least, " to ", most));
  }
  take();
  return value;
}

double Lexer::real() {
  double sign = accept("-") ? -1 : 1;
  if (accept("inf")) return sign * INFINITY;
  if (accept("nan")) return NAN;
  double value = 0;
  if (token_.empty() || !llvm::isDigit(token_.front()) || token_.getAsDouble(value)) {
    expected("a number");
  }
  take();
  return sign * value;
}

std::string Lexer::string() {
  if (token_.take_front() != "\"") expected("a string");
  std::string text;
  for (StringRef rest = take().drop_front().drop_back(); !rest.empty();) {
    unsigned code = 0;
    if (rest.consume_front("\\\\")) {
      text += '\\';
    } else if (rest.front() != '\\') {
      text += rest.front();
      rest = rest.drop_front();
    } else if (rest.size() >= 3 && !rest.substr(1, 2).getAsInteger(16, code)) {
      text += static_cast<char>(code);
      rest = rest.drop_front(3);
    } else {
      reject(rest, "a backslash must be followed by another, or by two hexadecimal digits");
    }
  }
  return text;
}

std::string Lexer::name(char sigil) {
  if (token_.empty() || token_.front() != sigil)
    expected(concat("a name that starts with ", sigil));
  StringRef bare = take().drop_front();
  return bare.empty() ? string() : bare.str();
}

void Lexer::list(StringRef open, StringRef close, llvm::function_ref<void()> item) {
  expect(open);
  if (accept(close)) return;
  do {
    item();
  } while (accept(","));
  expect(close);
}

}  // namespace vkc
