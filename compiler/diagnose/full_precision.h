// What a compiled method would compute if nothing were stored as halves.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"

namespace vkc {

/// The inputs of one run.
using Inputs = std::vector<Tensor>;

/// Runs `method` on the CPU for each of `runs` in turn, from the first state, and gives the last
/// outputs. `observe` sees the value of each computed node, and the number of the run.
Expected<std::vector<Tensor>> runInFullPrecision(
    const Module& module, const Function& method, ArrayRef<Inputs> runs,
    llvm::function_ref<void(const Node&, const Tensor&, size_t)> observe = nullptr);

/// The tensors that are stored as halves, but whose true values halves cannot hold.
struct RangeFaults {
  static Expected<RangeFaults> find(const Module& module, const Function& method,
                                    ArrayRef<Inputs> runs);

  struct Fault {
    const Node* node = nullptr;
    /// Its largest magnitude in any run.
    double largest = 0;
  };
  std::vector<Fault> overflows;
  /// All their values are subnormal.
  std::vector<Fault> underflows;

  /// A line for each, and the remedy. It is empty if there is none.
  std::string text() const;
};

/// The flag that keeps these nodes in fp32.
std::string flagToKeep(ArrayRef<const Node*> nodes);

}  // namespace vkc
