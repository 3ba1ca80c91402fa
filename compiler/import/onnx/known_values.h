// What is known of a tensor's elements before a run: constants, and formulas of the symbols.
//
// ONNX computes shapes with the same operators as data. This reads their lowered form, so every
// operator takes part in a chain of shape operators with no code of its own.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/import/builder.h"
#include "compiler/ir/core/value_range.h"

namespace vkc::onnx {

class KnownValues {
 public:
  explicit KnownValues(lowering::Builder& builder) : builder_(builder) {}

  /// The value of a node that depends on no input or symbol, and takes little work. Else false.
  Tensor constant(const Node& node);
  /// The element at a row-major position of a static node, if it is a whole number that follows
  /// from the symbols. True is 1.
  std::optional<IntExpr> element(const Node& node, int64_t position);
  /// The same for a node of any shape, as a formula of its coordinates too.
  std::optional<IntExpr> formula(const Node& node);
  /// The bounds that are proved of its elements, if they are tight enough to plan memory by.
  std::optional<Range> boundsOf(const Node& node);
  /// Records an element, for the node and for those that it is a view of.
  void learn(const Node& node, int64_t position, const IntExpr& value);
  /// What is learned within a branch or a loop does not hold outside it.
  void enterRegion() { outerLearned_.push_back(learned_); }
  void leaveRegion();

 private:
  /// Sizes pass through floats too, as in floor(height * 0.5).
  struct Fraction {
    IntExpr numerator;
    int64_t denominator = 1;
  };
  using Known = std::optional<Fraction>;
  /// Where in a node an expression is evaluated.
  struct Point {
    Indices coordinates;
    Known accumulator;
    unsigned depth = 0;
  };
  struct Facts {
    /// The points to evaluate to have its value; infinite unless it is constant.
    double work = 0;
    Tensor value;
  };

  void catchUp();
  Known elementAt(const Node& node, const Indices& at, unsigned depth);
  Known reduction(const Node& node, const Point& point);
  Known evaluate(const Expr& expr, Point point);
  std::optional<Indices> indicesOf(const Expr& expr, const Point& point);
  Known unary(ExprKind op, const Fraction& x) const;
  Known binary(ExprKind op, const Fraction& x, const Fraction& y) const;
  /// 1 if `margin` is not negative, and otherwise 0.
  IntExpr holds(const IntExpr& margin) const;

  lowering::Builder& builder_;
  /// By node id.
  std::vector<Facts> facts_;
  /// By node id and position.
  using Learned = std::map<std::pair<unsigned, int64_t>, IntExpr>;
  Learned learned_;
  std::vector<Learned> outerLearned_;
  ValueRanges ranges_;
  /// Bounds the work of one question.
  int stepsLeft_ = 0;
};

}  // namespace vkc::onnx
