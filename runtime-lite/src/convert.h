// Between the app's elements and the GPU's, which are float and int32_t unless they are narrow.
#pragma once

#include "runtime-lite/src/status.h"

namespace vkc::lite {

/// Null for an unknown type.
const char* nameOf(vkc_dtype dtype);
size_t bytesOf(vkc_dtype dtype);
inline bool isFloating(vkc_dtype dtype) { return dtype <= VKC_DTYPE_FLOAT64; }

/// Whether data of type `given` may be the value of an input of type `wanted`.
bool converts(vkc_dtype given, vkc_dtype wanted);

/// The app's data as runs of `bytes` that start `stride` apart.
struct Rows {
  size_t bytes;
  size_t stride;
};

/// Fails unless `rows` of `dtype` within `size` bytes can hold `tensor`. Gives their number.
[[nodiscard]] vkc_status countRows(const vkc_tensor_info& tensor, vkc_dtype dtype, Rows rows,
                                   uint64_t size, size_t& count);

/// Writes `count` elements of `tensor` for the GPU. Fails on a value that its type, or 32 bits,
/// cannot hold.
[[nodiscard]] vkc_status toGpu(vkc_dtype given, const vkc_tensor_info& tensor, const void* from,
                               void* to, size_t count);
void fromGpu(const vkc_tensor_info& tensor, const void* from, void* to, size_t count);
/// An element of an integer or bool tensor, in the GPU's memory.
int32_t integerAt(const vkc_tensor_info& tensor, const void* data, size_t position);

float halfToFloat(uint16_t half);
/// Rounds to the nearest, with ties to even.
uint16_t roundToHalf(double value);

}  // namespace vkc::lite
