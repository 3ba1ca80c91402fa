// What a node computes, apart from which nodes it loads from. Models repeat their layers, so work
// that depends on the signature alone is done once for each.
#pragma once

#include <vector>

#include "compiler/ir/core/node.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {

/// Meant to be reused from node to node, which saves allocating.
class Signature {
 public:
  /// Covers the primitive, its attributes and its expressions, and the type and shape of the node
  /// and of each input. It leaves out data and the passes' decisions.
  void read(const Node& node);

  /// After `read`, covers the decisions that shape a shader too: layouts, kernels and masks.
  void addDecisions(const Node& node);

  /// Equal for nodes of equal signatures. Valid until the next `read`.
  llvm::StringRef key() const;
  /// The distinct inputs, in an order that follows from the key.
  ArrayRef<Node*> inputs() const { return inputs_; }

 private:
  void add(const IntExpr& index);
  void add(ArrayRef<IntExpr> indices);
  void add(const Expr& expr);
  void addSource(Node* source);

  llvm::SmallVector<int64_t, 128> words_;
  llvm::SmallVector<Node*> inputs_;
  /// Where each subexpression that has operands was first written.
  llvm::SmallDenseMap<const ExprNode*, int64_t, 8> written_;
};

}  // namespace vkc
