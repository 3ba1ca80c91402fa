#include "runtime-lite/tools/format.h"

#include <cmath>
#include <cstdarg>
#include <cstdio>

namespace vkc::lite {
namespace {

/// One line if that is short, and otherwise a line for each item.
std::string enclose(char open, const std::vector<std::string>& items, char close) {
  const std::string line = join(items, ", ");
  if (line.size() <= 60) return open + line + close;
  std::string text(1, open);
  for (const char character : "\n" + join(items, ",\n")) {
    text += character;
    if (character == '\n') text += "  ";
  }
  return text + '\n' + close;
}

}  // namespace

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string text(std::vsnprintf(nullptr, 0, pattern, arguments), '\0');
  va_end(arguments);
  va_start(arguments, pattern);
  std::vsnprintf(text.data(), text.size() + 1, pattern, arguments);
  va_end(arguments);
  return text;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

Json Json::string(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    if (static_cast<unsigned char>(character) < ' ') {
      quoted += format("\\u%04x", character);
      continue;
    }
    if (character == '"' || character == '\\') quoted += '\\';
    quoted += character;
  }
  return Json(quoted + '"');
}

Json Json::number(double value) {
  if (!std::isfinite(value)) return Json("null");
  return Json(value == std::floor(value) ? format("%.0f", value) : format("%.9g", value));
}

Json Json::array(const std::vector<Json>& elements) {
  std::vector<std::string> items;
  for (const Json& element : elements) items.push_back(element.text_);
  return Json(enclose('[', items, ']'));
}

Json Json::strings(const std::vector<std::string>& elements) {
  std::vector<Json> quoted;
  for (const std::string& element : elements) quoted.push_back(string(element));
  return array(quoted);
}

Json Json::object(const Members& members) {
  std::vector<std::string> items;
  for (const auto& [key, value] : members) items.push_back(string(key).text_ + ": " + value.text_);
  return Json(enclose('{', items, '}'));
}

}  // namespace vkc::lite
