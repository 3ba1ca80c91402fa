#include "compiler/ir/core/random_tensor.h"

#include <cmath>
#include <random>

namespace vkc {

Tensor randomTensor(DType dtype, std::vector<int64_t> shape, uint32_t seed) {
  Tensor tensor(dtype, std::move(shape));
  // The standard fixes what its engines give, but not what its distributions do.
  std::mt19937 engine(seed);
  const int64_t count = tensor.elementCount();
  // Integers of under a byte take all their values, so that each bit is tried.
  const int integers = bitWidth(dtype) < 8 ? 1 << (bitWidth(dtype) - 1) : 8;
  for (int64_t i = 0; i < count; ++i) {
    double value = static_cast<double>(engine() >> 8) * 0x1p-23 - 1;
    if (dtype == DType::Bool) value = value < 0 ? 0 : 1;
    if (scalarTypeOf(dtype) == ScalarType::Int) value = std::floor(value * integers);
    tensor.set(i, dtype == DType::U8 ? value + 8 : value);
  }
  return tensor;
}

}  // namespace vkc
