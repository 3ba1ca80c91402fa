// Binary search as an expression, with every step written out.
#pragma once

#include <vector>

#include "compiler/ir/core/expr.h"

namespace vkc {

/// Gives a Bool from an Int position. It must be true up to some position, and false from there on.
/// It is also asked about positions past the end, and its answer is then ignored.
using SearchTest = llvm::function_ref<Expr(const Expr& position)>;

/// How many of the positions in [0, size) pass `test`.
Expr countLeading(const IntExpr& size, SearchTest test);

/// The parts of that, for a search that spans several nodes: starting from a count of 0, take
/// `searchStep` for each of `searchStrides`.
std::vector<int32_t> searchStrides(const IntExpr& size);
Expr searchStep(const Expr& count, int32_t stride, const IntExpr& size, SearchTest test);

}  // namespace vkc
