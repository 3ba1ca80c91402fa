// The sizes that a file leaves open, and what --dim says of them.
#pragma once

#include <string>
#include <vector>

#include "compiler/import/import.h"
#include "compiler/import/onnx/model.h"

namespace vkc::onnx {

class Dimensions {
 public:
  explicit Dimensions(const ImportOptions& options) : options_(options) {}

  /// Checks a constant that replaces `input`, and fixes the dimensions that it names.
  void fix(const ValueInfoProto& input, const Tensor& constant);
  /// The shape of the method's next input. Adds to the method's symbols.
  Shape shapeOf(const ValueInfoProto& input, aten::Method& method);
  /// What --dim says of a name, if anything.
  std::optional<Range> given(const std::string& name);
  /// The bounds of a size that comes from data. `place` says what the size is.
  Range boundsOf(const std::string& name, const std::string& place);

  /// Whether some bounds were guessed, so that the importer could go on and find the others.
  bool areMissing() const { return !missing_.empty(); }
  /// Lists those, with a command that gives them.
  std::string describeMissing() const;
  /// Refuses a --dim that named nothing.
  void requireAllUsed() const;

 private:
  struct Missing {
    std::string name, place;
    Range guess;
  };

  Range givenOrGuessed(const std::string& name, const std::string& place, Range guess);

  const ImportOptions& options_;
  /// Every name that was looked up, in order.
  std::vector<std::string> names_;
  std::map<std::string, int64_t> fixed_;
  std::vector<Missing> missing_;
};

}  // namespace vkc::onnx
