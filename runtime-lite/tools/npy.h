// numpy's .npy files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime-lite/tools/status.h"

namespace vkc::lite {

/// Dense, row-major and little-endian.
struct HostTensor {
  vkc_dtype dtype = VKC_DTYPE_FLOAT32;
  std::vector<int64_t> shape;
  std::vector<uint8_t> bytes;
};

size_t elementBytes(vkc_dtype dtype);

/// An array of a type that vkc_dtype lacks gives VKC_ERROR_UNSUPPORTED. Takes each version of the
/// header, either order of dimensions, and either order of bytes.
Status parseNpy(std::string_view contents, HostTensor& tensor);
Status readNpy(const std::string& path, HostTensor& tensor);

/// Writes `directory`/output0.npy and so on, each whole or not at all. Creates the directory.
Status writeOutputs(const std::string& directory, const std::vector<HostTensor>& outputs);

}  // namespace vkc::lite
