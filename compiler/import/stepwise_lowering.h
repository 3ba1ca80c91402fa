// Lowering for a reader whose format has no shapes: it learns each from the call that it just made.
#pragma once

#include <memory>

#include "compiler/import/aten_graph.h"
#include "compiler/import/builder.h"

namespace vkc::lowering {

/// Lowers a method while it is being written, to a function that is then thrown away. Lowering the
/// same calls again gives the same shapes and symbols. Each member may throw a Refusal.
class StepwiseLowering {
 public:
  StepwiseLowering(const aten::Graph& graph, const aten::Method& method);
  ~StepwiseLowering();

  /// Takes the method's symbols too, so every input must come before the first call. So must
  /// every state, if the method has a loop.
  void addInput(const aten::Port& port);
  void lower(const aten::Call& call);
  Item resolve(aten::ValueId id);
  Builder& builder();

 private:
  struct Parts;
  /// Catches up with the values and states that the reader has added.
  Parts& current();

  std::unique_ptr<Parts> parts_;
};

}  // namespace vkc::lowering
