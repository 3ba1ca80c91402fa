// Reads a .pte file or a Vulkan delegate's blob, and lowers what is accepted.
#include "compiler/import/executorch/executorch.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = std::make_shared<std::vector<uint8_t>>(data, data + size);
  vkc::ImportOptions dynamic;
  dynamic.dynamic.push_back(llvm::cantFail(vkc::DynamicDimension::parse("0:-1")));
  for (const vkc::ImportOptions& options : {vkc::ImportOptions(), dynamic}) {
    auto graph = vkc::parseExecuTorchFile(*file, file, options);
    llvm::consumeError(graph ? vkc::lowerGraph(*graph).takeError() : graph.takeError());
  }
  return 0;
}
