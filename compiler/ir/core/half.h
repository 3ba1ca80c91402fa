// The 16-bit floating formats. Narrowing rounds to the nearest, with ties to even.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace vkc {

constexpr float kLargestF16 = 65504.0F;

inline float fromBF16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t toBF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return 0x7fc0;
  return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

inline float fromF16(uint16_t bits) {
  uint32_t sign = (bits & 0x8000U) << 16;
  uint32_t magnitude = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude);
  // The product moves the exponent from one bias to the other, for subnormals too.
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;
}

inline uint16_t toF16(float value) {
  auto sign = static_cast<uint16_t>((std::bit_cast<uint32_t>(value) >> 16) & 0x8000);
  float magnitude = std::fabs(value);
  if (std::isnan(value)) return 0x7e00;
  if (magnitude >= 65520.0F) return sign | 0x7c00;
  // Next to 0.5, a float's last place is worth that of a subnormal half, so the sum rounds.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ff);
  uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (112U << 23);
  return sign | ((bits + 0xfff + ((bits >> 13) & 1)) >> 13);
}

}  // namespace vkc
