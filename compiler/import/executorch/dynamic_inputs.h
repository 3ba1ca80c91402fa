// Gives a method its inputs. A file has only their upper bounds, so the user says which vary.
#pragma once

#include "compiler/import/executorch/method_builder.h"
#include "compiler/import/import.h"

namespace vkc::executorch {

class DynamicInputs {
 public:
  /// What the file says of an input's shape.
  enum Kind : uint8_t { Static, Bounded, Unknown };

  explicit DynamicInputs(const ImportOptions& options)
      : options_(options), used_(options.dynamic.size()) {}

  /// Appends the next input of the method.
  ValueId add(MethodBuilder& b, DType dtype, const Sizes& bounds, Kind kind);
  /// Refuses a dimension that no method had.
  void requireAllUsed() const;

 private:
  const ImportOptions& options_;
  std::vector<bool> used_;
  /// The inputs so far, for a message.
  std::string candidates_;
};

}  // namespace vkc::executorch
