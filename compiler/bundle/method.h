// A method as the app sees it, with the table of integer arithmetic that the runtime evaluates.
#pragma once

#include <map>
#include <tuple>

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"
#include "schema/bundle_generated.h"

namespace vkc::bundle {

class MethodBuilder {
 public:
  explicit MethodBuilder(const Function& function);

  /// The index in Method.sizes of an expression of symbols.
  uint32_t size(const IntExpr& expr);

  size_t checkCount() const { return method_.checks.size(); }

  /// Fails if a number did not fit the format.
  Expected<vkb::MethodT> finish();

 private:
  std::unique_ptr<vkb::TensorT> tensor(const Port& port);
  uint32_t size(const Atom& atom);
  uint32_t constant(int64_t value);
  uint32_t step(vkb::SizeOpcode opcode, int32_t a, int32_t b = 0);
  int32_t narrow(int64_t value);

  vkb::MethodT method_;
  std::map<std::tuple<vkb::SizeOpcode, int32_t, int32_t>, uint32_t> steps_;
  std::optional<int64_t> tooLarge_;
};

}  // namespace vkc::bundle
