// The frame of an elementwise operator: broadcasting, promotion and the narrowing of the result.
#pragma once

#include "compiler/import/operator_table.h"

namespace vkc::lowering {

/// The arguments of a call at one element.
class Point {
 public:
  Point(const Arguments& args, const Indices& at, ScalarType type)
      : args_(args), at_(at), type_(type) {}

  /// Argument `i`, a tensor or a number, in the type that the operator computes in.
  Expr operator[](unsigned i) const { return as(i, type_); }
  Expr as(unsigned i, ScalarType type) const { return args_.item(i).broadcastAt(at_, type); }
  Expr valueOr(unsigned i, double otherwise) const {
    return args_.has(i) ? (*this)[i] : literal(type_, otherwise);
  }
  const Arguments& args() const { return args_; }

 private:
  const Arguments& args_;
  const Indices& at_;
  ScalarType type_;
};

using Formula = std::function<Expr(const Point&)>;

/// The shape to which all the tensor arguments broadcast.
Shape pointwiseShape(Builder& b, const Arguments& args);
/// `formula` at each element, computed in the result's type.
Value mapPointwise(Builder& b, const Arguments& args, const Formula& formula);
Lowering pointwise(Formula formula);

}  // namespace vkc::lowering
