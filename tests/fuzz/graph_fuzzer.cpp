// Reads a model.fb, and lowers what is accepted.
#include "compiler/import/import.h"
#include "compiler/import/model_file.h"
#include "llvm/Support/CRC.h"
#include "schema/graph_generated.h"
#include "tests/fuzz/checksum.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = std::make_shared<std::vector<uint8_t>>(
      withRepairedChecksum<vkc::fb::Footer>(data, size, [](const uint8_t* bytes, size_t count) {
        return llvm::crc32({bytes, count});
      }));
  auto graph = vkc::parseModelFile(*file, file);
  llvm::consumeError(graph ? vkc::lowerGraph(*graph).takeError() : graph.takeError());
  return 0;
}
