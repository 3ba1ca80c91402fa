// Graphs and bundles end in a checksum, past which no mutation would get.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

/// A copy of the file whose footer has the right `crc(data, size)` of its metadata.
template <typename Footer>
std::vector<uint8_t> withRepairedChecksum(const uint8_t* data, size_t size,
                                          uint32_t (*crc)(const uint8_t*, size_t)) {
  std::vector<uint8_t> file(data, data + size);
  Footer footer;
  if (size < sizeof footer) return file;
  uint8_t* end = file.data() + size - sizeof footer;
  std::memcpy(&footer, end, sizeof footer);
  if (footer.metadata_bytes() > size) return file;
  footer = {footer.metadata_bytes(), footer.data_bytes(), crc(data, footer.metadata_bytes()),
            footer.identifier()};
  std::memcpy(end, &footer, sizeof footer);
  return file;
}
