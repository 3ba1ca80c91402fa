#include "runtime-lite/src/convert.h"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstring>
#include <iterator>

namespace vkc::lite {
namespace {

constexpr struct {
  const char* name;
  uint8_t bytes;
} kTypes[] = {{"float32", 4}, {"float16", 2}, {"float64", 8}, {"bool", 1}, {"uint8", 1},
              {"int8", 1},    {"int16", 2},   {"int32", 4},   {"int64", 8}};

template <typename To, typename From>
To bitCast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

/// The app's data need not be aligned.
template <typename T>
T elementOf(const void* data, size_t index) {
  T value;
  std::memcpy(&value, static_cast<const uint8_t*>(data) + index * sizeof value, sizeof value);
  return value;
}

template <typename From, typename Convert>
void transform(const void* from, void* to, size_t count, Convert convert) {
  for (size_t i = 0; i < count; ++i) {
    const auto value = convert(elementOf<From>(from, i));
    std::memcpy(static_cast<uint8_t*>(to) + i * sizeof value, &value, sizeof value);
  }
}

template <typename From, typename To>
void cast(const void* from, void* to, size_t count) {
  transform<From>(from, to, count, [](From value) { return static_cast<To>(value); });
}

/// Vulkan's hosts are little-endian, so a narrow element is the start of its word.
void storeLowBytes(uint32_t word, size_t bytes, void* to, size_t index) {
  std::memcpy(static_cast<uint8_t*>(to) + index * bytes, &word, bytes);
}

vkc_status narrowIntegers(const vkc_tensor_info& tensor, const void* from, void* to, size_t count) {
  const size_t bits = std::min<size_t>(bytesOf(tensor.dtype) * 8, 32);
  const int64_t limit = int64_t{1} << (bits - 1);
  for (size_t i = 0; i < count; ++i) {
    const auto value = elementOf<int64_t>(from, i);
    if (value < -limit || value >= limit) {
      return fail(VKC_ERROR_INVALID_ARGUMENT,
                  "element %zu is %" PRId64 ", which does not fit %zu bits", i, value, bits);
    }
    storeLowBytes(static_cast<uint32_t>(value), tensor.gpu_element_size, to, i);
  }
  return VKC_OK;
}

vkc_status narrowFloats(const vkc_tensor_info& tensor, const void* from, void* to, size_t count) {
  const bool half = tensor.dtype == VKC_DTYPE_FLOAT16;
  for (size_t i = 0; i < count; ++i) {
    const auto value = elementOf<double>(from, i);
    const float narrow = half ? halfToFloat(roundToHalf(value)) : static_cast<float>(value);
    if (std::isinf(narrow) && !std::isinf(value)) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "element %zu is %g, which does not fit %d bits", i,
                  value, half ? 16 : 32);
    }
    if (tensor.gpu_element_size == sizeof narrow) {
      static_cast<float*>(to)[i] = narrow;
    } else {
      static_cast<uint16_t*>(to)[i] = roundToHalf(value);
    }
  }
  return VKC_OK;
}

}  // namespace

const char* nameOf(vkc_dtype dtype) {
  return static_cast<size_t>(dtype) < std::size(kTypes) ? kTypes[dtype].name : nullptr;
}

size_t bytesOf(vkc_dtype dtype) { return kTypes[dtype].bytes; }

bool converts(vkc_dtype given, vkc_dtype wanted) {
  return given == wanted || (given == VKC_DTYPE_FLOAT64 && isFloating(wanted)) ||
         (given == VKC_DTYPE_INT64 && wanted >= VKC_DTYPE_INT8);
}

vkc_status countRows(const vkc_tensor_info& tensor, vkc_dtype dtype, Rows rows, uint64_t size,
                     size_t& count) {
  count = 0;
  if (tensor.element_count == 0) return VKC_OK;
  uint64_t length = 1;
  for (uint32_t axis = tensor.rank; axis > 0 && length * bytesOf(dtype) < rows.bytes;) {
    length *= tensor.shape[--axis];
  }
  if (length * bytesOf(dtype) != rows.bytes) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the last dimensions of '%s' make no row of %zu bytes",
                tensor.name, rows.bytes);
  }
  count = tensor.element_count / static_cast<size_t>(length);
  if (rows.stride >= rows.bytes && size >= rows.bytes &&
      (size - rows.bytes) / rows.stride >= count - 1) {
    return VKC_OK;
  }
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "'%s' has %zu rows of %zu bytes, which do not fit %" PRIu64
              " bytes with a row stride of %zu",
              tensor.name, count, rows.bytes, size, rows.stride);
}

vkc_status toGpu(vkc_dtype given, const vkc_tensor_info& tensor, const void* from, void* to,
                 size_t count) {
  if (bytesOf(given) == tensor.gpu_element_size) {
    if (count > 0) std::memcpy(to, from, count * tensor.gpu_element_size);
    return VKC_OK;
  }
  switch (given) {
    case VKC_DTYPE_FLOAT64:
      return narrowFloats(tensor, from, to, count);
    case VKC_DTYPE_INT64:
      return narrowIntegers(tensor, from, to, count);
    case VKC_DTYPE_FLOAT16:
      transform<uint16_t>(from, to, count, [](uint16_t half) { return halfToFloat(half); });
      break;
    case VKC_DTYPE_BOOL:
      transform<uint8_t>(from, to, count, [](uint8_t byte) -> int32_t { return byte != 0; });
      break;
    case VKC_DTYPE_UINT8:
      cast<uint8_t, int32_t>(from, to, count);
      break;
    case VKC_DTYPE_INT8:
      cast<int8_t, int32_t>(from, to, count);
      break;
    default:
      cast<int16_t, int32_t>(from, to, count);
  }
  return VKC_OK;
}

void fromGpu(const vkc_tensor_info& tensor, const void* from, void* to, size_t count) {
  if (bytesOf(tensor.dtype) == tensor.gpu_element_size) {
    if (count > 0) std::memcpy(to, from, count * tensor.gpu_element_size);
    return;
  }
  switch (tensor.dtype) {
    case VKC_DTYPE_FLOAT64:
      return cast<float, double>(from, to, count);
    case VKC_DTYPE_INT64:
      return cast<int32_t, int64_t>(from, to, count);
    case VKC_DTYPE_FLOAT16:
      return transform<float>(from, to, count, [](float value) { return roundToHalf(value); });
    case VKC_DTYPE_BOOL:
      return transform<int32_t>(from, to, count, [](int32_t word) -> uint8_t { return word != 0; });
    case VKC_DTYPE_UINT8:
    case VKC_DTYPE_INT8:
      return cast<int32_t, uint8_t>(from, to, count);
    default:
      return cast<int32_t, uint16_t>(from, to, count);
  }
}

int32_t integerAt(const vkc_tensor_info& tensor, const void* data, size_t position) {
  if (tensor.gpu_element_size == sizeof(int32_t)) return elementOf<int32_t>(data, position);
  if (tensor.dtype == VKC_DTYPE_INT16) return elementOf<int16_t>(data, position);
  if (tensor.dtype == VKC_DTYPE_INT8) return elementOf<int8_t>(data, position);
  return elementOf<uint8_t>(data, position);
}

float halfToFloat(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t magnitude = half & 0x7fffU;
  if (magnitude < 0x400) {
    return bitCast<float>(sign | bitCast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  const uint32_t exponentShift = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  return bitCast<float>(sign | ((magnitude << 13) + (exponentShift << 23)));
}

uint16_t roundToHalf(double value) {
  const auto sign = static_cast<uint16_t>((bitCast<uint64_t>(value) >> 48) & 0x8000);
  const double magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  // Adding 2^42 times the half's binade leaves the rounded half's digits in the sum's low bits.
  // Subnormal halves have the spacing of the lowest binade.
  const uint64_t exponent = std::max<uint64_t>(bitCast<uint64_t>(magnitude) >> 52, 1023 - 14);
  const auto digits = bitCast<uint64_t>(magnitude + bitCast<double>((exponent + 42) << 52)) & 0xfff;
  return sign | static_cast<uint16_t>(((exponent - (1023 - 14)) << 10) + digits);
}

}  // namespace vkc::lite
