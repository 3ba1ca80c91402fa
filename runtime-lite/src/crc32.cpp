#include "runtime-lite/src/crc32.h"

namespace vkc::lite {
namespace {

constexpr size_t kStride = 8;

/// Row n gives the remainder of a byte that is followed by n zero bytes. It is worked out at the
/// first use, since as a constant it would add 8 KB to the library.
struct Remainders {
  Remainders() {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t remainder = byte;
      for (auto& row : rows) {
        for (int bit = 0; bit < 8; ++bit) {
          remainder = (remainder >> 1) ^ ((remainder & 1) * 0xedb88320);
        }
        row[byte] = remainder;
      }
    }
  }

  uint32_t rows[kStride][256] = {};
};

}  // namespace

uint32_t crc32(const void* data, size_t size, uint32_t previous) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  static const Remainders kRemainders;
  const auto& rows = kRemainders.rows;
  uint32_t crc = ~previous;
  for (; size >= kStride; size -= kStride, bytes += kStride) {
    crc = rows[7][bytes[0] ^ (crc & 0xff)] ^ rows[6][bytes[1] ^ ((crc >> 8) & 0xff)] ^
          rows[5][bytes[2] ^ ((crc >> 16) & 0xff)] ^ rows[4][bytes[3] ^ (crc >> 24)] ^
          rows[3][bytes[4]] ^ rows[2][bytes[5]] ^ rows[1][bytes[6]] ^ rows[0][bytes[7]];
  }
  for (; size > 0; --size, ++bytes) crc = rows[0][*bytes ^ (crc & 0xff)] ^ (crc >> 8);
  return ~crc;
}

}  // namespace vkc::lite
