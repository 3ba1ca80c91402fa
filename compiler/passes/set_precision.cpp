// Arithmetic is always in fp32; precision is about what is stored. With fp16 that is halves, but
// for what is small enough not to matter to speed, and what is known to need the range.
#include <cmath>

#include "compiler/ir/core/half.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// A reduction over more than this is a statistic, such as a sum of squares, and not a pooling.
constexpr int64_t kLargestPoolingWindow = 25;

bool overflowsHalf(double value) { return std::isfinite(value) && std::abs(value) > kLargestF16; }

bool overflowsHalf(const Tensor& tensor) {
  if (tensor.dtype() == DType::F16) return false;
  for (int64_t i = 0; i < tensor.elementCount(); ++i) {
    if (overflowsHalf(tensor.get(i))) return true;
  }
  return false;
}

/// Whether the result may hold an Int as a float, or a huge constant such as a mask's.
bool needsRange(const Node& node, const std::vector<bool>& wide) {
  bool needs = false;
  walk(node.result, [&](const Expr& expr) {
    needs |= expr->kind == ExprKind::Literal && expr->type == ScalarType::Float &&
             overflowsHalf(expr->value);
    needs |= expr->kind == ExprKind::Load && wide[expr->source->id];
  });
  const Expr& root = node.result;
  return needs || (root->kind == ExprKind::ToFloat && root->operands[0]->type == ScalarType::Int);
}

/// Whether the result has an epsilon that a half would lose, as a divisor kept from zero has.
bool hasEpsilon(const Node& node) {
  constexpr double kSmallestNormalF16 = 0x1p-14;
  bool found = false;
  walk(node.result, [&](const Expr& expr) {
    found |= expr->kind == ExprKind::Literal && expr->value != 0 &&
             std::abs(expr->value) < kSmallestNormalF16;
  });
  return found;
}

bool isStatistic(const Node& node) {
  if (node.primitive != Primitive::Reduce) return false;
  return node.operands[0]->kind == ExprKind::Mul ||
         elementCount(node.inner).max() > kLargestPoolingWindow;
}

/// The nodes that hold an angle, or a factor of one. A rotary embedding's reaches thousands of
/// radians, where halves are more than a radian apart.
std::vector<bool> findAngles(const Function& function) {
  std::vector<bool> angles(function.nodes().size());
  auto mark = [&](const Expr& root) {
    for (const Expr& load : loadsOf(root)) angles[load->source->id] = true;
  };
  auto markArgument = [&](const Expr& expr) {
    if (expr->kind >= ExprKind::Sin && expr->kind <= ExprKind::Tan) mark(expr);
  };
  for (const Node* node : llvm::reverse(function.nodes())) {
    if (!node->isComputed()) continue;
    if (angles[node->id] && node->primitive == Primitive::Map) mark(node->result);
    for (const Expr& operand : node->operands) walk(operand, markArgument);
    walk(node->result, markArgument);
  }
  return angles;
}

void narrow(Function& function, const PassOptions& options) {
  std::vector<std::vector<Node*>> users = function.users();
  std::vector<bool> wide(function.nodes().size());
  const std::vector<bool> angles = findAngles(function);
  auto exempt = [&](const Node* node) { return comesFrom(*node, options.keepFp32); };
  for (Node* node : function.nodes()) {
    if (scalarTypeOf(node->dtype) != ScalarType::Float) continue;
    bool kept = angles[node->id] || llvm::any_of(users[node->id], exempt);
    if (node->primitive == Primitive::Constant) {
      wide[node->id] = overflowsHalf(node->data);
      // A bias or a norm's scale is one vector: nothing to save, and much to lose.
      bool matrix = llvm::count_if(node->shape, [](auto& extent) { return extent != 1; }) > 1;
      if (matrix && !kept && !wide[node->id]) node->dtype = DType::F16;
    } else if (node->isComputed()) {
      kept |= exempt(node) || isStatistic(*node) || hasEpsilon(*node);
      wide[node->id] = needsRange(*node, wide);
      if (!kept && !wide[node->id]) node->dtype = DType::F16;
    }
  }
}

}  // namespace

Error setPrecision(Module& module, const PassOptions& options) {
  for (State& state : module.states) {
    const ScalarType type = scalarTypeOf(state.dtype);
    bool half = options.precision == Precision::Graph ? state.dtype == DType::F16
                                                      : options.precision == Precision::Fp16;
    half &= type == ScalarType::Float && !(state.initial && overflowsHalf(state.initial));
    // It is stored as the node that updates it is.
    state.dtype = half ? DType::F16 : dtypeOf(type);
  }
  for (Function& function : module.functions) {
    if (options.precision == Precision::Fp16) narrow(function, options);
    for (Node* node : function.nodes()) {
      if (options.precision == Precision::Fp32 && node->isComputed() && node->dtype == DType::F16) {
        node->dtype = DType::F32;
      }
      if (node->primitive == Primitive::State) node->dtype = module.states[node->index].dtype;
      if (node->primitive == Primitive::Scatter) {
        const Node& base = *node->operands[0]->source;
        node->dtype = base.dtype == DType::F16 ? DType::F16 : dtypeOf(scalarTypeOf(base.dtype));
      }
    }
  }
  return Error::success();
}

}  // namespace vkc
