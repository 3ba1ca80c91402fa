// A mask that hides every key from some position on, as a causal one or a cache's length does,
// becomes the attention's `visibleKeys`. Then the kernel stops there, and a decoding step costs
// what the cache holds, not what it could hold.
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

/// Limits the keys if `test`, a part of the expanded `mask`, divides them into early and hidden.
bool limitBy(Node& node, const Expr& mask, const Expr& test) {
  const IntExpr key = IntExpr::coordinate(node.rank(), node.inner[0]);
  const IntExpr& margin = test->indices[0];
  const bool holdsEarly = ((margin + key).axes() & key.axes()) == 0;
  const IntExpr limit = holdsEarly ? margin + key + 1 : key - margin;
  if ((limit.axes() & ~axisBits(node.rank() - 2, node.rank() - 1)) != 0) return false;

  const Expr early = assuming(mask, test, holdsEarly);
  const Expr late = assuming(mask, test, !holdsEarly);
  const bool earlyAreVisible = literalValue(early) == 0;
  const bool lateAreOutweighed = earlyAreVisible && provablyAtMost(1, limit) &&
                                 literalValue(late).value_or(0) <= kAsGoodAsHidden;
  if (!isHidden(late) && !lateAreOutweighed) return false;
  node.visibleKeys = min(max(limit, 0), node.visibleKeys.value_or(node.inner[0]));
  if (earlyAreVisible) dropMask(node);
  return true;
}

void limitKeys(Node& node, Triangles& triangles) {
  const Expr mask = rewrite(expandMaps(node.operands[3]),
                            [&](const Expr& expr) { return triangles.formulaOf(expr); });
  if (literalValue(mask) == 0) dropMask(node);
  bool limited = false;
  walk(mask, [&](const Expr& expr) {
    if (!limited && expr->kind == ExprKind::NonNegative && expr->operands.empty() &&
        expr->axes >> node.rank() != 0) {
      limited = limitBy(node, mask, expr);
    }
  });
}

}  // namespace

Error limitVisibleKeys(Module& module, const PassOptions& options) {
  Triangles triangles;
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (node->primitive == Primitive::Attention) limitKeys(*node, triangles);
    }
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
