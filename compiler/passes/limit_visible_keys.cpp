// A mask that hides every key from some position on, as a causal one or a cache's length does,
// becomes the attention's `visibleKeys`. Then the kernel stops there, and a decoding step costs
// what the cache holds, not what it could hold.
//
// A sliding window also hides the keys before some position. The queries are then taken in blocks,
// each of which has only the keys that its windows span.
#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/ir/core/attention_mask.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Beside a key that is not masked, one with this mask has a weight of exactly zero.
constexpr double kAsGoodAsHidden = -1e20;

/// Some models keep their causal mask as a weight.
class Triangles {
 public:
  /// The load as arithmetic on its indices, if it reads a matrix that has one value up to the
  /// diagonal and another beyond it.
  Expr formulaOf(const Expr& load) {
    if (load->kind != ExprKind::Load || !load->source->data || load->indices.size() < 2) return {};
    const Tensor& data = load->source->data;
    const auto [known, isNew] = known_.try_emplace(load->source);
    if (isNew) known->second = isTriangular(data);
    if (!known->second) return {};
    const ArrayRef<IntExpr> at = ArrayRef(load->indices).take_back(2);
    return select(nonNegative(at[0] - at[1], load->operands), literal(load->type, data.get(0)),
                  literal(load->type, data.get(1)));
  }

 private:
  static bool isTriangular(const Tensor& data) {
    const int64_t columns = data.shape().back();
    const int64_t count = data.elementCount();
    if (columns < 2 || count == 0 || count != columns * data.shape().drop_back().back())
      return false;
    const double values[] = {data.get(0), data.get(1)};
    for (int64_t i = 0; i < count; ++i) {
      if (data.get(i) != values[i % columns > i / columns ? 1 : 0]) return false;
    }
    return true;
  }

  llvm::DenseMap<const Node*, bool> known_;
};

/// True if `mask` is minus infinity, whatever it reads, given that it reads no NaN or infinity.
bool isHidden(const Expr& mask) {
  llvm::SmallDenseMap<const ExprNode*, bool, 16> hidden;
  walk(mask, [&](const Expr& expr) {
    const auto operand = [&](unsigned i) { return hidden.lookup(expr->operands[i].get()); };
    const bool is =
        (expr->kind == ExprKind::Literal && expr->value < 0 && std::isinf(expr->value)) ||
        (expr->kind == ExprKind::Add && (operand(0) || operand(1))) ||
        (expr->kind == ExprKind::Select && operand(1) && operand(2));
    hidden[expr.get()] = is;
  });
  return hidden[mask.get()];
}

Expr assuming(const Expr& root, const Expr& test, bool outcome) {
  return rewrite(
      root, [&](const Expr& expr) { return sameExpr(expr, test) ? boolLiteral(outcome) : Expr(); });
}

/// A mask of zeros fills no score either, since every fill is far below zero.
void dropMask(Node& node) {
  node.operands[3] = floatLiteral(0);
  setFilledScores(node, boolLiteral(false));
}

/// A test of the mask that changes its outcome at the key `position`, which may depend on the
/// query.
struct Edge {
  Expr test;
  IntExpr position;
  bool holdsEarly = false;

  static std::optional<Edge> of(const Node& node, const Expr& test) {
    const IntExpr key = IntExpr::coordinate(node.rank(), node.inner[0]);
    if (test->kind != ExprKind::NonNegative || !test->operands.empty() ||
        !dependsOn(test, node.rank())) {
      return std::nullopt;
    }
    const IntExpr& margin = test->indices[0];
    const bool holdsEarly = ((margin + key).axes() & key.axes()) == 0;
    const IntExpr position = holdsEarly ? margin + key + 1 : key - margin;
    if ((position.axes() & ~axisBits(node.rank() - 2, node.rank() - 1)) != 0) return std::nullopt;
    return Edge{test, position, holdsEarly};
  }
  Expr before(const Expr& mask) const { return assuming(mask, test, holdsEarly); }
  Expr after(const Expr& mask) const { return assuming(mask, test, !holdsEarly); }
};

/// Limits the keys if `edge`, a part of the expanded `mask`, divides them into early and hidden.
bool limitBy(Node& node, const Expr& mask, const Edge& edge) {
  const Expr late = edge.after(mask);
  const bool earlyAreVisible = literalValue(edge.before(mask)) == 0;
  const bool lateAreOutweighed = earlyAreVisible && provablyAtMost(1, edge.position) &&
                                 literalValue(late).value_or(0) <= kAsGoodAsHidden;
  if (!isHidden(late) && !lateAreOutweighed) return false;
  node.visibleKeys = min(max(edge.position, 0), node.visibleKeys.value_or(node.inner[0]));
  if (earlyAreVisible) dropMask(node);
  return true;
}

/// A comparison of `abs(query - key)` with a number as a test for each side.
Expr withoutDistance(const Expr& expr) {
  if (expr->kind != ExprKind::Le && expr->kind != ExprKind::Lt) return {};
  const bool isNear = expr->operands[0]->kind == ExprKind::Abs;
  const Expr& distance = expr->operands[isNear ? 0 : 1];
  const Expr& bound = expr->operands[isNear ? 1 : 0];
  if (distance->kind != ExprKind::Abs || distance->operands[0]->kind != ExprKind::Index ||
      !distance->operands[0]->operands.empty() || bound->kind != ExprKind::Literal) {
    return {};
  }
  const IntExpr& difference = distance->operands[0]->indices[0];
  const int64_t most =
      std::llround(bound->value) - (isNear == (expr->kind == ExprKind::Lt) ? 1 : 0);
  const Expr near =
      apply(ExprKind::And, {nonNegative(most - difference), nonNegative(most + difference)});
  return isNear ? near : apply(ExprKind::Not, {near});
}

/// Whether no key counts but those from `first` up to `end`.
bool isWindow(const Node& node, const Expr& mask, const Edge& first, const Edge& end) {
  const Expr early = first.before(mask);
  const Expr late = end.after(mask);
  if (isHidden(early) && isHidden(late)) return true;
  return literalValue(end.before(first.after(mask))) == 0 && !node.visibleKeys &&
         provablyAtMost(1, end.position) && provablyAtMost(first.position + 1, node.inner[0]) &&
         std::max(literalValue(early).value_or(0), literalValue(late).value_or(0)) <=
             kAsGoodAsHidden;
}

/// Makes `node` a view of an attention over [..., blocks, queries of a block, width], if the window
/// has one length, moves with the query, and spares enough of the keys.
bool slideWindow(Function& function, Node& node, const Expr& mask, const Edge& first,
                 const Edge& end) {
  const unsigned axis = node.rank() - 2;
  const IntExpr& queries = node.shape[axis];
  const int64_t length = (end.position - first.position).constant().value_or(0);
  if (length < 1 || (first.position - IntExpr::coordinate(axis, queries)).axes() != 0) return false;
  const auto block = std::clamp<int64_t>(std::bit_floor<uint64_t>(length / 4), 16, 64);
  const IntExpr rows = min(queries, block);
  const IntExpr span = rows + length - 1;
  if (4 * span.max() > 3 * node.inner[0].max() || node.rank() == kMaxRank ||
      !isWindow(node, mask, first, end)) {
    return false;
  }

  Node blocks = node;
  blocks.shape[axis] = rows;
  blocks.shape.insert(blocks.shape.begin() + axis, ceilDiv(queries, block));
  blocks.inner[0] = span;
  blocks.operands[3] = end.before(mask);
  Indices point = coordinatesOf(blocks.iterationSpace());
  const IntExpr row = point[axis + 1];
  point.erase(point.begin() + axis + 1);
  point[axis] = point[axis] * block;
  const IntExpr start = max(first.position.at(point), 0);
  point[axis] = point[axis] + row;
  point[node.rank()] = point[node.rank()] + start;
  blocks.updateExprs([&](const Expr& root) { return reindex(root, point); });
  const IntExpr visible = min(node.visibleKeys.value_or(node.inner[0]).at(point), node.inner[0]);
  blocks.visibleKeys = max(min(end.position.at(point), visible) - start, 0);

  Indices at = coordinatesOf(node.shape);
  at.insert(at.begin() + axis + 1, mod(at[axis], block));
  at[axis] = floorDiv(at[axis], block);
  node.becomeMap(load(function.add(std::move(blocks)), at));
  return true;
}

std::vector<Edge> edgesOf(const Node& node, const Expr& mask) {
  std::vector<Edge> edges;
  walk(mask, [&](const Expr& expr) {
    if (std::optional<Edge> edge = Edge::of(node, expr)) edges.push_back(std::move(*edge));
  });
  return edges;
}

void limitKeys(Function& function, Node& node, Triangles& triangles) {
  const Expr mask = rewrite(expandMaps(node.operands[3]),
                            [&](const Expr& expr) { return triangles.formulaOf(expr); });
  if (literalValue(mask) == 0) dropMask(node);
  const Expr sided = rewrite(mask, withoutDistance);
  const std::vector<Edge> edges = edgesOf(node, sided);
  for (const Edge& first : edges) {
    for (const Edge& end : edges) {
      if (slideWindow(function, node, sided, first, end)) return;
    }
  }
  for (const Edge& edge : edges) {
    if (limitBy(node, sided, edge)) return;
  }
}

}  // namespace

Error limitVisibleKeys(Module& module, const PassOptions& options) {
  Triangles triangles;
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      if (node->primitive == Primitive::Attention) limitKeys(function, *node, triangles);
    }
    function.sortNodes();
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
