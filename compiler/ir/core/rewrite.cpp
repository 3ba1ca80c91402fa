#include "compiler/ir/core/rewrite.h"

#include <bit>

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

using Visited = llvm::SmallDenseSet<const ExprNode*, 32>;

void walkFrom(const Expr& expr, Visited& visited, llvm::function_ref<void(const Expr&)> visit) {
  if (!visited.insert(expr.get()).second) return;
  for (const Expr& operand : expr->operands) walkFrom(operand, visited, visit);
  visit(expr);
}

/// `expr` with other operands and indices, through the builders so that it is simplified.
Expr rebuild(const Expr& expr, std::vector<Expr> operands, Indices indices) {
  switch (expr->kind) {
    case ExprKind::Literal:
    case ExprKind::Accumulator:
      return expr;
    case ExprKind::Load:
      return load(expr->source, std::move(indices), std::move(operands));
    case ExprKind::Index:
      return indexValue(indices[0], std::move(operands));
    case ExprKind::NonNegative:
      return nonNegative(indices[0], std::move(operands));
    case ExprKind::Select:
      return select(operands[0], operands[1], operands[2]);
    default:
      return apply(expr->kind, std::move(operands));
  }
}

/// Maps the DAG from its leaves up; `build` gets each subexpression and its mapped operands.
Expr transform(const Expr& root, llvm::function_ref<Expr(const Expr&, std::vector<Expr>)> build) {
  llvm::SmallDenseMap<const ExprNode*, Expr, 32> mapped;
  walk(root, [&](const Expr& expr) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(mapped[operand.get()]);
    mapped[expr.get()] = build(expr, std::move(operands));
  });
  return mapped[root.get()];
}

using Matched = llvm::SmallDenseSet<std::pair<const ExprNode*, const ExprNode*>, 8>;

bool sameExpr(const Expr& a, const Expr& b, Matched& matched) {
  if (a.get() == b.get()) return true;
  if (a->kind != b->kind || a->type != b->type || a->source != b->source ||
      std::bit_cast<uint64_t>(a->value) != std::bit_cast<uint64_t>(b->value) ||
      a->operands.size() != b->operands.size() || a->indices != b->indices) {
    return false;
  }
  // A pair that was met before matched, or the comparison would have ended there.
  if (!matched.insert({a.get(), b.get()}).second) return true;
  for (auto [x, y] : llvm::zip(a->operands, b->operands)) {
    if (!sameExpr(x, y, matched)) return false;
  }
  return true;
}

}  // namespace

void walk(const Expr& root, llvm::function_ref<void(const Expr&)> visit) {
  Visited visited;
  walkFrom(root, visited, visit);
}

Expr rewrite(const Expr& root, llvm::function_ref<Expr(const Expr&)> replace) {
  return transform(root, [&](const Expr& expr, std::vector<Expr> operands) {
    bool unchanged = std::equal(operands.begin(), operands.end(), expr->operands.begin(),
                                [](auto& a, auto& b) { return a.get() == b.get(); });
    Expr rebuilt = unchanged ? expr : rebuild(expr, std::move(operands), expr->indices);
    Expr replacement = replace(rebuilt);
    return replacement ? replacement : rebuilt;
  });
}

Expr reindex(const Expr& root, ArrayRef<IntExpr> coordinates, ArrayRef<Expr> lookups) {
  return transform(root, [&](const Expr& expr, std::vector<Expr> operands) {
    if (expr->axes == 0) return expr;
    if (expr->indices.empty()) return rebuild(expr, std::move(operands), {});
    // The lookups that come with the coordinates go first, and so keep their numbers.
    operands.insert(operands.begin(), lookups.begin(), lookups.end());
    auto replace = [&](const Atom& atom) -> std::optional<IntExpr> {
      if (atom.kind == Atom::Coordinate) return coordinates[atom.id];
      if (atom.kind == Atom::Lookup) return IntExpr::lookup(atom.id + lookups.size(), atom.a);
      return std::nullopt;
    };
    Indices indices;
    for (const IntExpr& index : expr->indices) indices.push_back(index.substitute(replace));
    return rebuild(expr, std::move(operands), std::move(indices));
  });
}

Subspace::Subspace(ArrayRef<IntExpr> space, uint64_t axes) : point(space.size()) {
  for (unsigned axis = 0; axis < space.size(); ++axis) {
    if (((axes >> axis) & 1) == 0) continue;
    point[axis] = IntExpr::coordinate(shape.size(), space[axis]);
    element.push_back(IntExpr::coordinate(axis, space[axis]));
    shape.push_back(space[axis]);
  }
}

bool usesAccumulator(const Expr& root) {
  bool found = false;
  walk(root, [&](const Expr& expr) { found |= expr->kind == ExprKind::Accumulator; });
  return found;
}

Expr withAccumulator(const Expr& root, ArrayRef<Expr> values) {
  return rewrite(root, [&](const Expr& expr) {
    if (expr->kind != ExprKind::Accumulator) return Expr();
    return values[static_cast<size_t>(expr->value)];
  });
}

bool sameExpr(const Expr& a, const Expr& b) {
  Matched matched;
  return sameExpr(a, b, matched);
}

std::vector<Expr> loadsOf(const Expr& root) {
  std::vector<Expr> loads;
  walk(root, [&](const Expr& expr) {
    if (expr->kind == ExprKind::Load &&
        llvm::none_of(loads, [&](const Expr& seen) { return sameExpr(seen, expr); })) {
      loads.push_back(expr);
    }
  });
  return loads;
}

unsigned sizeOf(const Expr& root) {
  unsigned size = 0;
  walk(root, [&](const Expr&) { ++size; });
  return size;
}

}  // namespace vkc
