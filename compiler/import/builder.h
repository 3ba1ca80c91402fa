// Appends the nodes, conditions and checks of lowered calls to a function.
#pragma once

#include "compiler/import/arithmetic.h"
#include "compiler/import/generator.h"
#include "compiler/import/regions.h"
#include "compiler/import/value.h"
#include "compiler/ir/core/module.h"
#include "compiler/ir/core/value_range.h"

namespace vkc::lowering {

/// A node's iteration space and its coordinates.
struct Space {
  explicit Space(Shape resultShape, Shape innerExtents = {});

  Shape shape;
  Shape innerShape;
  Indices outer;
  Indices inner;
};

/// Each `dtype` is PyTorch's type for the result, to whose scalar type the value is converted. A
/// `result` is an expression of the accumulator; if it is null, it is the accumulator itself.
class Builder {
 public:
  /// Loops add the states that they carry to `states`.
  Builder(Function& function, std::vector<State>& states)
      : function_(function), regions_(*this, states) {}

  Function& function() { return function_; }
  Generator& generator() { return generator_; }
  Regions& regions() { return regions_; }
  /// What follows is for this source operator.
  void setOrigin(const Origin* origin) { origin_ = origin; }
  std::string originName() const { return origin_ != nullptr ? origin_->name : ""; }
  /// The operator and its line, for a message.
  std::string source() const;

  Value constant(const Tensor& data);
  Value map(DType dtype, Shape shape, llvm::function_ref<Expr(const Indices&)> element);
  Value full(DType dtype, Shape shape, const Expr& value);
  Value reduce(Combiner combiner, DType dtype, const Space& space, const Expr& operand,
               const Expr& result = {});
  /// The sum of `a * b`, which are both Float or both Int.
  Value contract(DType dtype, const Space& space, const Expr& a, const Expr& b,
                 const Expr& result = {});
  /// The running `combiner` of `operand` along `axis`.
  Value scan(Combiner combiner, DType dtype, const Space& space, unsigned axis,
             const Expr& operand);
  /// Any computed node, such as makeNode gives.
  Value add(Node node, DType dtype, const Expr& result = {});

  Value reshape(const Value& x, const Shape& shape);
  /// A tensor of rank 0 as one of shape [1]; any other as it is.
  Value withAnAxis(const Value& x);
  /// A number as a tensor of rank 0; a tensor as it is.
  Value asTensor(const Item& item);

  /// An Int that the GPU computes, as a size. The run fails if it is outside `bounds`. Where those
  /// are missing, it has the bounds that can be proved.
  IntExpr sizeFrom(const Expr& value, std::optional<Range> bounds = {});
  /// The same, but always a new symbol, whose id it gives.
  unsigned addSymbol(const Expr& value, Range bounds);

  /// Refuses the call if `margin` is always negative, and the run if it is negative then.
  void require(const IntExpr& margin, const std::string& message);
  void requireEqual(const IntExpr& a, const IntExpr& b, llvm::StringRef what);
  void requireShape(const Value& x, const Shape& shape);
  void requireBroadcastsTo(const Shape& from, const Shape& to);
  /// The shape to which both broadcast.
  Shape broadcast(const Shape& a, const Shape& b);
  /// True if `a <= b` follows from the symbols' bounds and what has been required so far.
  bool knownAtMost(const IntExpr& a, const IntExpr& b) const;

  /// Fails the run if `fault` is true anywhere in `shape`.
  void check(const Shape& shape, llvm::function_ref<Expr(const Indices&)> fault,
             llvm::StringRef message);

 private:
  std::string located(llvm::StringRef message) const;

  Function& function_;
  const Origin* origin_ = nullptr;
  Generator generator_;
  Regions regions_;
  ValueRanges ranges_;
};

/// An Int as a formula of the coordinates and symbols, if it is one: an arange, say, or its view.
std::optional<IntExpr> closedForm(const Expr& value);

/// The indices of one load that come from data.
struct Lookups {
  std::vector<Expr> operands;

  /// The Int `value` as an index, clamped to [0, extent).
  IntExpr index(const Expr& value, const IntExpr& extent);
};

}  // namespace vkc::lowering
