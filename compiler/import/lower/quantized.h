// Quantised weights, for the lowerings of every library that makes them.
#pragma once

#include "compiler/import/builder.h"

namespace vkc::lowering {

/// `(values - zeroPoints) * scales`, where one scale serves `blockSize[i]` elements along axis i.
/// `scales` and `zeroPoints` (which may be absent) have one element for each block, in row-major
/// order, in any shape. Constant values that fit in four bits are stored in four, and zero points
/// that are all zero are left out. The result is a Map, which fusion moves into its readers.
Value dequantize(Builder& b, DType dtype, const Value& values, const Value& scales,
                 const Value& zeroPoints, const Shape& blockSize);

}  // namespace vkc::lowering
