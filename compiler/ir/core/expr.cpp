#include "compiler/ir/core/expr.h"

#include <algorithm>
#include <cassert>
#include <cmath>

#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/core/node.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace vkc {
namespace {

constexpr OpTrait operator|(OpTrait a, OpTrait b) {
  return static_cast<OpTrait>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

/// Null for what is not a scalar operator.
const ScalarOpInfo* findInfo(ExprKind kind) {
  using enum ScalarType;
  using enum OpTrait;
  constexpr std::optional<ScalarType> Same;  // NOLINT(readability-identifier-naming)
  switch (kind) {
#define VKC_SCALAR_OP(Name, ...)                     \
  case ExprKind::Name: {                             \
    static const ScalarOpInfo kInfo = {__VA_ARGS__}; \
    return &kInfo;                                   \
  }
#include "compiler/ir/core/scalar_ops.def"
    default:
      return nullptr;
  }
}

Expr make(ExprNode node) {
  for (const Expr& operand : node.operands) {
    node.axes |= operand->axes;
    node.depth = std::max(node.depth, operand->depth + 1);
  }
  for (const IntExpr& index : node.indices) node.axes |= index.axes();
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

/// The Int as index arithmetic, if it is that and looks nothing up.
std::optional<IntExpr> asIndex(const Expr& expr) {
  if (expr->type != ScalarType::Int) return std::nullopt;
  if (expr->kind == ExprKind::Literal) return saturatedInteger(expr->value);
  if (expr->kind == ExprKind::Index && expr->operands.empty()) return expr->indices[0];
  return std::nullopt;
}

/// Keeps the lookups that the indices use, numbered in order of use. One whose value is itself
/// index arithmetic dissolves into the index, where the simplifier can work on it.
ExprNode withIndices(ExprKind kind, ScalarType type, Indices indices, ArrayRef<Expr> lookups) {
  ExprNode node{.kind = kind, .type = type};
  auto resolve = [&](const Atom& atom) -> std::optional<IntExpr> {
    if (atom.kind != Atom::Lookup) return std::nullopt;
    const Expr& value = lookups[atom.id];
    auto clamp = [&](const IntExpr& index) { return max(min(index, atom.a - 1), 0); };
    if (const std::optional<IntExpr> index = asIndex(value)) {
      if (index->isConstant()) return clamp(std::clamp<int64_t>(index->offset(), 0, INT32_MAX));
      return clamp(*index);
    }
    auto found =
        llvm::find_if(node.operands, [&](auto& used) { return used.get() == value.get(); });
    auto position = static_cast<unsigned>(found - node.operands.begin());
    if (found == node.operands.end()) node.operands.push_back(value);
    return IntExpr::lookup(position, atom.a);
  };
  for (IntExpr& index : indices) {
    if (index.hasLookups()) index = index.substitute(resolve);
  }
  node.indices = std::move(indices);
  return node;
}

bool isLiteral(const Expr& expr, double value) {
  return expr->kind == ExprKind::Literal && expr->value == value;
}

/// Arithmetic on coordinates stays index arithmetic, so that an arange used as an index is a view.
Expr applyToIndices(ExprKind op, const IntExpr& a, const IntExpr& b) {
  constexpr int64_t kSafeFromWrapping = 1 << 30;
  auto small = [](const IntExpr& index) {
    return index.range().min > -kSafeFromWrapping && index.max() < kSafeFromWrapping &&
           index.size() < 32;
  };
  if (!small(a) || !small(b)) return {};
  switch (op) {
    case ExprKind::Add:
      return indexValue(a + b);
    case ExprKind::Sub:
      return indexValue(a - b);
    case ExprKind::Mul:
      return small(a * b) ? indexValue(a * b) : Expr();
    case ExprKind::Lt:
      return nonNegative(b - a - 1);
    case ExprKind::Le:
      return nonNegative(b - a);
    default:
      return {};
  }
}

/// An operand that is the whole result. The sign of a zero sum is not kept.
Expr applyIdentity(ExprKind op, const Expr& a, const Expr& b) {
  bool boolean = a->type == ScalarType::Bool;
  switch (op) {
    case ExprKind::Add:
      if (isLiteral(a, 0)) return b;
      [[fallthrough]];
    case ExprKind::Sub:
      return isLiteral(b, 0) ? a : Expr();
    case ExprKind::Mul:
      if (isLiteral(a, 1)) return b;
      [[fallthrough]];
    case ExprKind::Div:
    case ExprKind::Pow:
      return isLiteral(b, 1) ? a : Expr();
    case ExprKind::And:
    case ExprKind::Or: {
      double neutral = op == ExprKind::And ? 1 : 0;
      if (boolean && a->kind == ExprKind::Literal) return a->value == neutral ? b : a;
      if (boolean && b->kind == ExprKind::Literal) return b->value == neutral ? a : b;
      return {};
    }
    case ExprKind::Not:
      return a->kind == ExprKind::Not ? a->operands[0] : Expr();
    case ExprKind::ToBool: {
      bool widened = a->kind == ExprKind::ToInt || a->kind == ExprKind::ToFloat;
      return widened && a->operands[0]->type == ScalarType::Bool ? a->operands[0] : Expr();
    }
    default:
      return {};
  }
}

}  // namespace

bool ScalarOpInfo::accepts(ScalarType type) const {
  return acceptedTypes.contains("BIF"[static_cast<size_t>(type)]);
}

bool isScalarOp(ExprKind kind) { return findInfo(kind) != nullptr; }

const ScalarOpInfo& infoOf(ExprKind kind) { return *findInfo(kind); }

bool hasTrait(ExprKind kind, OpTrait trait) {
  const ScalarOpInfo* info = findInfo(kind);
  return info != nullptr && (info->traits | trait) == info->traits;
}

std::optional<ExprKind> parseScalarOp(llvm::StringRef name) {
  return llvm::StringSwitch<std::optional<ExprKind>>(name)
#define VKC_SCALAR_OP(Name, text, ...) .Case(text, ExprKind::Name)
#include "compiler/ir/core/scalar_ops.def"
      .Default(std::nullopt);
}

Expr literal(ScalarType type, double value) {
  if (type == ScalarType::Float) value = static_cast<float>(value);
  return make({.kind = ExprKind::Literal, .type = type, .value = value});
}

Expr load(Node* source, Indices indices, std::vector<Expr> lookups) {
  assert(indices.size() == source->rank());
  ScalarType type = scalarTypeOf(source->dtype);
  if (llvm::any_of(source->shape, [](auto& extent) { return extent == 0; }))
    return literal(type, 0);
  if (source->primitive == Primitive::Constant && source->data.elementCount() == 1) {
    return type == ScalarType::Int ? indexValue(source->data.getInteger(0))
                                   : literal(type, source->data.get(0));
  }
  ExprNode node = withIndices(ExprKind::Load, type, std::move(indices), lookups);
  node.source = source;
  return make(std::move(node));
}

Expr indexValue(const IntExpr& index, std::vector<Expr> lookups) {
  ExprNode node = withIndices(ExprKind::Index, ScalarType::Int, {index}, lookups);
  const std::optional<int64_t> value = node.indices[0].constant();
  if (value && *value != INT64_MAX && saturatedInteger(static_cast<double>(*value)) == *value) {
    return literal(ScalarType::Int, static_cast<double>(*value));
  }
  return make(std::move(node));
}

Expr nonNegative(const IntExpr& index, std::vector<Expr> lookups) {
  ExprNode node = withIndices(ExprKind::NonNegative, ScalarType::Bool, {index}, lookups);
  if (provablyAtMost(0, node.indices[0])) return boolLiteral(true);
  if (provablyAtMost(node.indices[0], -1)) return boolLiteral(false);
  return make(std::move(node));
}

Expr inRange(const IntExpr& index, const IntExpr& extent) {
  return apply(ExprKind::And, {nonNegative(index), nonNegative(extent - 1 - index)});
}

Expr accumulator(ScalarType type, unsigned number) {
  return make({.kind = ExprKind::Accumulator, .type = type, .value = static_cast<double>(number)});
}

Expr select(const Expr& condition, const Expr& whenTrue, const Expr& whenFalse) {
  assert(condition->type == ScalarType::Bool && whenTrue->type == whenFalse->type);
  if (condition->kind == ExprKind::Literal) return condition->value != 0 ? whenTrue : whenFalse;
  if (whenTrue.get() == whenFalse.get()) return whenTrue;
  return make({.kind = ExprKind::Select,
               .type = whenTrue->type,
               .operands = {condition, whenTrue, whenFalse}});
}

Expr apply(ExprKind op, std::vector<Expr> operands) {
  const ScalarOpInfo& info = infoOf(op);
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  assert(operands.size() == info.operandCount && a->type == b->type && info.accepts(a->type));
  ScalarType type = info.resultType.value_or(a->type);

  if (a->kind == ExprKind::Literal && b->kind == ExprKind::Literal) {
    const auto inBits = [&](unsigned bits) {
      return evaluateCell(op, a->type, bits, cellOf(a->type, a->value), cellOf(b->type, b->value));
    };
    const Cell result = inBits(32);
    if (type != ScalarType::Int || integerIn(result) == integerIn(inBits(64))) {
      return literal(type, numberIn(type, result));
    }
  }
  if (Expr same = applyIdentity(op, a, b)) return same;
  if (op == ExprKind::Pow && isLiteral(b, 2)) return a * a;
  if (op == ExprKind::Pow && isLiteral(b, 3)) return a * a * a;
  if (auto x = asIndex(a), y = asIndex(b); x && y) {
    if (Expr index = applyToIndices(op, *x, *y)) return index;
  }
  return make({.kind = op, .type = type, .operands = std::move(operands)});
}

Expr convert(const Expr& value, ScalarType type) {
  if (value->type == type) return value;
  if (type == ScalarType::Bool) return apply(ExprKind::ToBool, {value});
  return apply(type == ScalarType::Int ? ExprKind::ToInt : ExprKind::ToFloat, {value});
}

}  // namespace vkc
