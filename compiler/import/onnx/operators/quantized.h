// Quantised tensors, for the operators that read them.
#pragma once

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {

/// Kernels read weights as signed bytes or nibbles, and anything else in 32 bits.
struct SignedWeight {
  /// `x - offset`, or `x` itself unless that is an unsigned constant.
  explicit SignedWeight(const Value& x);

  Value levels;
  int64_t offset = 0;
};

/// `(x - zeroPoint) * scale`, with one scale and zero point for each `block` of `x`. The zero
/// point may be false.
Value dequantize(const Value& x, const Value& scale, const Value& zeroPoint, const Shape& block,
                 DType dtype);

}  // namespace vkc::onnx
