// Stored padding is always zero, so that a kernel can load a whole vector at a tensor's edge.
//
// For each expression that is evaluated past the end of an axis, the pass works out what it gives
// there, from the one fact that a load at the same edge of a packed tensor gives zero. A mask is
// needed unless the answer is known and is zero.
#include <cmath>

#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/core/padding.h"
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {
namespace {

using Known = std::optional<double>;

Known applyToKnown(const Expr& expr, ArrayRef<Known> operands) {
  if (expr->kind == ExprKind::Select) {
    if (operands[0]) return *operands[0] != 0 ? operands[1] : operands[2];
    bool same = operands[1] && operands[1] == operands[2] &&
                std::signbit(*operands[1]) == std::signbit(*operands[2]);
    return same ? operands[1] : std::nullopt;
  }
  // Zero times an unknown is unknown too: it may be infinite or NaN.
  if (!operands.front() || !operands.back()) return std::nullopt;
  double value =
      evaluateScalar(expr->kind, expr->operands[0]->type, *operands.front(), *operands.back());
  // A GPU's exp(0) need not be exactly 1, so exp(0) - 1 proves nothing.
  bool exact =
      !hasTrait(expr->kind, OpTrait::Approximate) || (value == 0 && *operands.front() == 0);
  return exact ? Known(value) : std::nullopt;
}

/// Whether `root` must be masked in the last vector along `axis`.
bool needsMask(const Node& node, const Expr& root, unsigned axis) {
  Shape space = node.iterationSpace();
  // Lanes beyond the largest extent are never computed at all.
  if (mod(space[axis], 4) == 0 || (space[axis].isConstant() && space[axis].max() < 4)) return false;
  IntExpr coordinate = IntExpr::coordinate(axis, space[axis]);
  if (coordinate.isConstant()) return false;

  llvm::SmallDenseMap<const ExprNode*, Known, 32> known;
  walk(root, [&](const Expr& expr) {
    Known value;
    if (expr->kind == ExprKind::Literal) {
      value = expr->value;
    } else if (expr->kind == ExprKind::Load) {
      if (readsPadding(expr, axis, space[axis])) value = 0;
    } else if (expr->kind == ExprKind::Select || isScalarOp(expr->kind)) {
      std::vector<Known> operands;
      for (const Expr& operand : expr->operands) operands.push_back(known[operand.get()]);
      value = applyToKnown(expr, operands);
    }
    known[expr.get()] = value;
  });
  Known value = known[root.get()];
  return !value || *value != 0 || std::signbit(*value);
}

}  // namespace

Error zeroPadding(Module& module, const PassOptions& /*options*/) {
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (!node->isComputed()) continue;
      // A scatter writes no lane but those of live elements.
      bool storesPadding = node->layout->storage != Storage::Dense && !node->shape.empty() &&
                           node->primitive != Primitive::Scatter;
      node->maskResult = storesPadding && needsMask(*node, node->result, node->layout->packedAxis);
      node->maskOperands = 0;
      if (std::optional<unsigned> axis = node->kernel.dotAxis) {
        for (unsigned operand : {0, 1}) {
          if (needsMask(*node, node->operands[operand], *axis)) node->maskOperands |= 1U << operand;
        }
      }
    }
  }
  return Error::success();
}

}  // namespace vkc
