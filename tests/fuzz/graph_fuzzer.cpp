// Reads a model.fb, and lowers what is accepted.
#include "compiler/import/import.h"
#include "compiler/import/model_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = std::make_shared<std::vector<uint8_t>>(data, data + size);
  auto graph = vkc::parseModelFile(*file, file);
  llvm::consumeError(graph ? vkc::lowerGraph(*graph).takeError() : graph.takeError());
  return 0;
}
