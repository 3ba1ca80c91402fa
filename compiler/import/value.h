// What lowerings take and give: tensors with PyTorch's types, and numbers.
#pragma once

#include <limits>
#include <optional>

#include "compiler/import/refusal.h"
#include "compiler/ir/core/node.h"

namespace vkc::lowering {

constexpr unsigned kMaxTensorRank = 8;
constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();
constexpr int64_t kMinInt = std::numeric_limits<int32_t>::min();

/// The type that PyTorch calls "float32", "int64" and so on.
std::optional<DType> parseTorchType(llvm::StringRef name);
/// The type of each part of "complex64" and so on.
std::optional<DType> parseComplexType(llvm::StringRef name);

inline bool fitsInt(const Range& range) { return range.min >= kMinInt && range.max <= kMaxInt; }
/// Refuses float64 data that would change by more than rounding when narrowed.
void requireFits32Bits(const Tensor& data);

/// A tensor. It is false if it stands for an optional argument that was left out.
struct Value {
  Node* node = nullptr;
  /// As PyTorch has it. The node may hold it in a wider or a narrower type.
  DType dtype = DType::F32;
  /// Set for a complex tensor. Then `node` and `dtype` are those of its real part.
  Node* imaginary = nullptr;

  explicit operator bool() const { return node != nullptr; }
  bool isComplex() const { return imaginary != nullptr; }
  const Shape& shape() const { return node->shape; }
  unsigned rank() const { return node->rank(); }
  const IntExpr& extent(unsigned axis) const;
  ScalarType type() const { return scalarTypeOf(dtype); }

  Expr at(Indices indices, std::vector<Expr> lookups = {}) const;
  /// The element at `indices` of a shape to which it is broadcast.
  Expr broadcastAt(ArrayRef<IntExpr> indices) const;
};

/// A Python number: a literal, a size, or the item of a tensor.
struct Number {
  ScalarType type = ScalarType::Int;
  /// Set if it follows from the symbols. An Int is `symbolic`, a Float is `symbolic / denominator`,
  /// and a Bool is `symbolic >= 0`.
  std::optional<IntExpr> symbolic;
  int64_t denominator = 1;
  /// Set for a literal Float.
  std::optional<double> real;
  /// Otherwise the GPU computes it.
  Expr computed;

  static Number ofInt(IntExpr value) { return {ScalarType::Int, std::move(value)}; }
  static Number ofBool(bool value) { return whenNonNegative(value ? 0 : -1); }
  static Number whenNonNegative(IntExpr margin) { return {ScalarType::Bool, std::move(margin)}; }
  static Number ofFloat(double value) { return {ScalarType::Float, {}, 1, value}; }
  static Number ofExpr(const Expr& value) { return {value->type, {}, 1, {}, value}; }

  std::optional<double> constant() const;
  /// Refuses a literal that is beyond float32, or beyond int64.
  Expr as(ScalarType wanted) const;
};

/// `a` if `condition` holds, and else `b`.
Number chosenNumber(const Number& condition, const Number& a, const Number& b);

/// A tensor or a number.
struct Item {
  Value tensor;
  std::optional<Number> number;

  Item() = default;
  Item(Value value) : tensor(value) {}              // NOLINT(google-explicit-constructor)
  Item(Number value) : number(std::move(value)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return tensor || number; }
  Shape shape() const { return tensor ? tensor.shape() : Shape(); }
  ScalarType type() const { return number ? number->type : tensor.type(); }
  /// Its element, as `wanted`, at `indices` of a shape to which it is broadcast.
  Expr broadcastAt(ArrayRef<IntExpr> indices, ScalarType wanted) const;
};

/// True if the shape has no element, whatever the symbols.
bool isEmpty(ArrayRef<IntExpr> shape);
/// The axis that a possibly negative `dim` names. Rank 0 counts as rank 1, as in PyTorch.
unsigned wrapAxis(int64_t dim, unsigned rank);

// Copies of a shape or of indices, with one change.
Indices replaced(Indices list, unsigned axis, IntExpr value);
Indices inserted(Indices list, unsigned axis, ArrayRef<IntExpr> values);
Indices removed(Indices list, unsigned axis, unsigned count = 1);
Indices joined(ArrayRef<IntExpr> first, ArrayRef<IntExpr> second);

}  // namespace vkc::lowering
