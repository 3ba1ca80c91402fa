// Between the app's element types and the GPU's, which are float and int32_t.
#pragma once

#include "runtime-lite/src/status.h"

namespace vkc::lite {

/// Null for an unknown type.
const char* nameOf(vkc_dtype dtype);
size_t bytesOf(vkc_dtype dtype);
inline bool isFloating(vkc_dtype dtype) { return dtype <= VKC_DTYPE_FLOAT64; }

/// Whether data of type `given` may be the value of an input of type `wanted`.
bool converts(vkc_dtype given, vkc_dtype wanted);

/// Writes `count` elements for the GPU. Fails on a value that `wanted`, or 32 bits, cannot hold.
[[nodiscard]] vkc_status toGpu(vkc_dtype given, vkc_dtype wanted, const void* from, void* to,
                               size_t count);
void fromGpu(vkc_dtype dtype, const void* from, void* to, size_t count);

float halfToFloat(uint16_t half);
/// Rounds to the nearest, with ties to even.
uint16_t roundToHalf(double value);

}  // namespace vkc::lite
