// Finds the states whose next value is computed from their last, such as a running average.
#pragma once

#include "compiler/ir/core/module.h"
#include "llvm/ADT/DenseSet.h"

namespace vkc {

/// The floating nodes on the way from a state back to itself, in any method and through any other
/// state. A cache is on no such way, since moving a value does not round it again.
struct Feedback {
  explicit Feedback(const Module& module);

  llvm::DenseSet<const Node*> nodes;
  /// Those on a way that only adds and multiplies. Nothing there bounds a value or damps an error.
  llvm::DenseSet<const Node*> undamped;
};

}  // namespace vkc
