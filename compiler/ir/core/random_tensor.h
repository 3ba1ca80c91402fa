// Seeded tensors, for tests and for inputs that the user does not give.
#pragma once

#include "compiler/ir/core/tensor.h"

namespace vkc {

/// Floats are in [-1, 1), and integers in [-8, 8), or [0, 16) for U8. A seed gives the same values
/// on every platform.
Tensor randomTensor(DType dtype, std::vector<int64_t> shape, uint32_t seed);

}  // namespace vkc
