// Scalar expressions: what a node computes at one point of its iteration space.
#pragma once

#include <memory>
#include <vector>

#include "compiler/ir/core/dtype.h"
#include "compiler/ir/integers/shape.h"

namespace vkc {

struct Node;

enum class ExprKind : uint8_t {
  /// `value`.
  Literal,
  /// The element of `source` at `indices`. Outside the shape it is harmless and means nothing, so
  /// it must then be the unchosen side of a Select.
  Load,
  /// `indices[0]`, as an Int.
  Index,
  /// `indices[0] >= 0`.
  NonNegative,
  /// What the node's primitive has computed for this element; of several, number `value`.
  Accumulator,
  /// `operands[0] ? operands[1] : operands[2]`.
  Select,
#define VKC_SCALAR_OP(Name, ...) Name,
#include "compiler/ir/core/scalar_ops.def"
};

struct ExprNode;

/// A handle to an immutable DAG. It may be null, which is false.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return node_.get(); }

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  ExprKind kind = ExprKind::Literal;
  ScalarType type = ScalarType::Float;
  /// For Load, Index and NonNegative, these are the Ints to which the lookups in `indices` refer.
  std::vector<Expr> operands;
  Indices indices;
  Node* source = nullptr;
  /// Every literal is exactly a double. A 64-bit integer that is not is a constant Index.
  double value = 0;

  // Facts about the whole DAG, computed once.
  /// A bit for each coordinate that the value depends on.
  uint64_t axes = 0;
  unsigned depth = 1;
};

inline bool dependsOn(const Expr& expr, unsigned axis) { return ((expr->axes >> axis) & 1) != 0; }

/// No expression is deeper, which bounds every recursion over one.
constexpr unsigned kMaxExprDepth = 256;

/// What passes need to know of a scalar operator. Each is a bit.
enum class OpTrait : uint8_t {
  None = 0,
  /// It takes a GPU many instructions.
  Slow = 1,
  /// A GPU's result may differ from the CPU's in the last places.
  Approximate = 2,
  /// A power, a root, an exponential, a trigonometric function or the like.
  Elementary = 4,
  /// Its operand is an angle, whose absolute error matters however large it is.
  Periodic = 8,
  /// A finite result is a whole number: always, or if the operands are.
  GivesWhole = 16,
  KeepsWhole = 32,
};

/// One row of scalar_ops.def.
struct ScalarOpInfo {
  llvm::StringRef name;
  unsigned operandCount;
  llvm::StringRef acceptedTypes;
  /// Absent if it is the operands' type.
  std::optional<ScalarType> resultType;
  OpTrait traits;

  bool accepts(ScalarType type) const;
};
bool isScalarOp(ExprKind kind);
const ScalarOpInfo& infoOf(ExprKind kind);
/// False for what is not a scalar operator.
bool hasTrait(ExprKind kind, OpTrait trait);
std::optional<ExprKind> parseScalarOp(llvm::StringRef name);

// Builders. They fold constants, unless the result depends on whether an Int has 32 bits or 64, and
// apply the identities that hold for NaN and infinity too.

Expr literal(ScalarType type, double value);
inline Expr floatLiteral(double value) { return literal(ScalarType::Float, value); }
inline Expr intLiteral(int32_t value) { return literal(ScalarType::Int, value); }
inline Expr boolLiteral(bool value) { return literal(ScalarType::Bool, value ? 1 : 0); }
Expr load(Node* source, Indices indices, std::vector<Expr> lookups = {});
Expr indexValue(const IntExpr& index, std::vector<Expr> lookups = {});
Expr nonNegative(const IntExpr& index, std::vector<Expr> lookups = {});
/// `0 <= index < extent`.
Expr inRange(const IntExpr& index, const IntExpr& extent);
Expr accumulator(ScalarType type, unsigned number = 0);
Expr select(const Expr& condition, const Expr& whenTrue, const Expr& whenFalse);
Expr apply(ExprKind op, std::vector<Expr> operands);
/// `value` as `type`, by ToBool, ToInt or ToFloat if it has another.
Expr convert(const Expr& value, ScalarType type);

// They are templates so that they give way to the importer's, which refuse operands of wrong types.
template <typename = void>
Expr operator+(const Expr& a, const Expr& b) {
  return apply(ExprKind::Add, {a, b});
}
template <typename = void>
Expr operator-(const Expr& a, const Expr& b) {
  return apply(ExprKind::Sub, {a, b});
}
template <typename = void>
Expr operator*(const Expr& a, const Expr& b) {
  return apply(ExprKind::Mul, {a, b});
}
template <typename = void>
Expr operator/(const Expr& a, const Expr& b) {
  return apply(ExprKind::Div, {a, b});
}

}  // namespace vkc
