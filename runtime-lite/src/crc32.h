// The checksum of bundles and pipeline caches.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vkc::lite {

/// zlib's CRC-32. `previous` is the checksum of the bytes that came before these.
uint32_t crc32(const void* data, size_t size, uint32_t previous = 0);

}  // namespace vkc::lite
