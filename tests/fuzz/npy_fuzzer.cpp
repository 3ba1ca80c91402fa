// Reads a .npy file. What is accepted must have as many bytes as its shape says.
#include <cstdlib>

#include "runtime-lite/tools/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  vkc::lite::HostTensor tensor;
  if (!parseNpy({reinterpret_cast<const char*>(data), size}, tensor)) return 0;
  size_t bytes = vkc::lite::elementBytes(tensor.dtype);
  for (const int64_t extent : tensor.shape) bytes *= extent;
  if (bytes != tensor.bytes.size()) std::abort();
  return 0;
}
