// numpy's .npy files. A failure leaves its message in vkc_last_error().
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "vkc/runtime.h"

namespace vkc::lite {

/// Dense, row-major and little-endian.
struct HostTensor {
  vkc_dtype dtype = VKC_DTYPE_FLOAT32;
  std::vector<int64_t> shape;
  std::vector<uint8_t> bytes;
};

/// Takes each version of the header, either order of dimensions, and either order of bytes.
[[nodiscard]] vkc_status parseNpy(std::string_view contents, HostTensor& tensor);
[[nodiscard]] vkc_status readNpy(const std::string& path, HostTensor& tensor);

/// Writes `directory`/output0.npy and so on, each whole or not at all. Creates the directory.
[[nodiscard]] vkc_status writeOutputs(const std::string& directory,
                                      const std::vector<HostTensor>& outputs);

}  // namespace vkc::lite
