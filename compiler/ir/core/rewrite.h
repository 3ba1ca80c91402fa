// Walking and rewriting expressions. Each visits a shared subexpression once.
#pragma once

#include "compiler/ir/core/expr.h"

namespace vkc {

/// Calls `visit` on each subexpression, operands first.
void walk(const Expr& root, llvm::function_ref<void(const Expr&)> visit);

/// Rebuilds `root` from its leaves up. `replace` sees each subexpression with its operands already
/// rewritten, and returns what stands for it, or null to keep it.
Expr rewrite(const Expr& root, llvm::function_ref<Expr(const Expr&)> replace);

/// `root` with coordinate `i` replaced by `coordinates[i]`, whose lookups refer to `lookups`.
Expr reindex(const Expr& root, ArrayRef<IntExpr> coordinates, ArrayRef<Expr> lookups = {});

/// Some axes of an iteration space, as those of a tensor that holds what varies with them alone.
struct Subspace {
  /// `axes` has a bit for each.
  Subspace(ArrayRef<IntExpr> space, uint64_t axes);

  Shape shape;
  /// Where a point of the space finds its element.
  Indices element;
  /// What `reindex` takes to move an expression from the space to the tensor.
  Indices point;
};

bool usesAccumulator(const Expr& root);

/// `root` with `values[i]` in place of accumulator i.
Expr withAccumulator(const Expr& root, ArrayRef<Expr> values);

/// True if the two compute the same thing in the same way.
bool sameExpr(const Expr& a, const Expr& b);

/// The distinct loads, in the order of `walk`.
std::vector<Expr> loadsOf(const Expr& root);

/// The number of distinct subexpressions.
unsigned sizeOf(const Expr& root);

}  // namespace vkc
