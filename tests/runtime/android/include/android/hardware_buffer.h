// For tests alone: the part of the NDK's header of this name that vkc::camera uses.
#pragma once

#include <cstdint>

// NOLINTBEGIN: these are Android's names.
struct AHardwareBuffer;

struct AHardwareBuffer_Desc {
  uint32_t width, height, layers, format;
  uint64_t usage;
  uint32_t stride, rfu0;
  uint64_t rfu1;
};

enum : uint64_t {
  AHARDWAREBUFFER_USAGE_GPU_SAMPLED_IMAGE = 1 << 8,
  AHARDWAREBUFFER_USAGE_PROTECTED_CONTENT = 1 << 14,
  AHARDWAREBUFFER_USAGE_GPU_MIPMAP_COMPLETE = 1 << 26,
};

extern "C" void AHardwareBuffer_describe(const AHardwareBuffer* buffer, AHardwareBuffer_Desc* out);
// NOLINTEND
