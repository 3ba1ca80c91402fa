// Rewrites one of ExecuTorch's calls as calls that the operator table lowers.
#pragma once

#include "compiler/import/executorch/method_builder.h"
#include "llvm/ADT/StringMap.h"

namespace vkc::executorch {

/// A call in a file, and what came of it.
struct Translation {
  MethodBuilder& b;
  /// The name of a functional operator.
  std::string op;
  Arguments arguments;
  /// New values. A rule may put an existing one in the place of one.
  std::vector<ValueId> results;
  /// For each argument that the call writes in place, its position and its new value.
  std::vector<std::pair<unsigned, ValueId>> mutations;

  /// None, past the end.
  const Argument& operator[](unsigned i) const;
  /// Arguments `first` to `last`.
  Arguments range(unsigned first, unsigned last) const;
  ValueId tensor(unsigned i) const;
  Tensor constant(unsigned i) const;
  int64_t integer(unsigned i) const;
  double real(unsigned i) const;
  /// The bound of the last dimension of a tensor.
  int64_t width(unsigned i) const;

  ValueId& result() { return entry(results, 0, "a result"); }
  DType resultType();
  /// Emits the call that gives the results.
  void finish(llvm::StringRef lowered, Arguments given) {
    b.emit(lowered, std::move(given), results);
  }
};

/// Emits the calls that compute `call.results`, and fills in its mutations.
void translate(Translation& call);

/// The operators that need more than a new name.
using Rules = llvm::StringMap<void (*)(Translation&)>;
void addPortableRules(Rules& rules);
void addQuantizedRules(Rules& rules);

}  // namespace vkc::executorch
