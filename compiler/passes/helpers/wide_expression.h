// Rewrites a node's expressions so that none holds an integer of more than 32 bits.
#pragma once

#include "compiler/ir/core/value_range.h"
#include "compiler/passes/helpers/wide_integer.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {

/// For each tensor that needs two words, the tensor of its high words. It holds the low ones
/// itself.
using HighWords = llvm::DenseMap<const Node*, Node*>;

class ExpressionNarrower {
 public:
  ExpressionNarrower(const Node& node, ValueRanges& ranges, const HighWords& highWords)
      : node_(node), ranges_(ranges), highWords_(highWords) {}

  /// The words of an Int. A Float or a Bool is `low` alone. What needs no change is given back.
  /// `accumulator`, if it has a value, stands for the node's.
  Wide narrow(const Expr& root, const Wide& accumulator = {});

 private:
  Wide narrowOnce(const Expr& expr, ArrayRef<Wide> operands);
  Wide narrowIndexed(const Expr& expr, ArrayRef<Wide> operands);
  Wide narrowOperator(const Expr& expr, const Wide& a, const Wide& b);

  const Node& node_;
  ValueRanges& ranges_;
  const HighWords& highWords_;
};

}  // namespace vkc
