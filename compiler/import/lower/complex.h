// A complex tensor is two real ones, so nothing after import knows of complex numbers.
#pragma once

#include "compiler/import/operator_table.h"

namespace vkc::lowering {

/// Two Floats.
struct Complex {
  Expr real;
  Expr imaginary;
};

/// `x` may be real.
Complex complexAt(const Value& x, const Indices& at);
/// `dtype` is that of each part.
Value mapComplex(Builder& b, DType dtype, const Shape& shape,
                 llvm::function_ref<Complex(const Indices&)> element);
/// The complex tensor whose parts lie along the last axis of `pairs`.
Value fromPairs(Builder& b, const Value& pairs);

}  // namespace vkc::lowering
