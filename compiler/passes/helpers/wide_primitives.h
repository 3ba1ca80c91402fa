// Reductions, scans, sorts and scatters of 64-bit integers, each made of a few on 32-bit words.
#pragma once

#include "compiler/ir/core/module.h"
#include "compiler/ir/core/value_range.h"
#include "compiler/passes/helpers/wide_integer.h"

namespace vkc {

/// Appends nodes that have the shape, the axes and the origins of one node. Each call takes terms
/// over that node's iteration space, and gives what its accumulator would be.
class WidePrimitives {
 public:
  /// For a Scatter, `target` is its first operand with no wide integer in it.
  WidePrimitives(Function& function, const Node& node, Expr target = {})
      : function_(function), node_(node), target_(std::move(target)) {}

  /// For a Reduce, a Scan or a Scatter; the last starts from the combiner's identity. `range` holds
  /// every term.
  Wide combine(Combiner combiner, const Wide& term, const ValueRange& range);
  /// The positions that sort the keys along the node's axis.
  Expr sort(const Wide& key, bool descending);
  /// A Scatter whose elements start as `start` and are replaced by `update`.
  Expr scatter(const Expr& start, const Expr& update);

  /// Fails the run if `fault`, over the node's shape, is true anywhere.
  void check(const Expr& fault, llvm::StringRef message);
  /// A tensor of the node's shape.
  Node* store(const Expr& value);

 private:
  Node* add(Node node);
  Expr combineWord(Combiner combiner, const Expr& term);
  /// A combined word as each term sees it.
  Expr besideTerm(const Expr& combined) const;
  /// `value`, which is over the node's shape, at `position` along the node's axis.
  Expr gather(const Expr& value, const Expr& position);
  Expr sortWord(const Expr& key, bool descending);

  Wide sum(const Wide& term, const ValueRange& range);
  Wide product(const Wide& term);
  Wide extreme(Combiner combiner, const Wide& term);
  Wide runningExtreme(Combiner combiner, const Wide& term);

  Function& function_;
  const Node& node_;
  Expr target_;
};

}  // namespace vkc
