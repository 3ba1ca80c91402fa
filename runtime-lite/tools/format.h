// Text and JSON for the tools' reports. They run on phones too, where there is no LLVM.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vkc::lite {

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// The text of a JSON value.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  static Json string(std::string_view text);
  static Json number(double value);
  static Json boolean(bool value) { return Json(value ? "true" : "false"); }
  static Json array(const std::vector<Json>& elements);
  static Json strings(const std::vector<std::string>& elements);
  static Json object(const Members& members);

  const std::string& text() const { return text_; }

 private:
  explicit Json(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

}  // namespace vkc::lite
