// Reads an ONNX file, as it is shown and as it is compiled, and lowers what is accepted.
#include "compiler/import/onnx/onnx.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = std::make_shared<std::vector<uint8_t>>(data, data + size);
  // External data is looked for in a folder that does not exist.
  constexpr llvm::StringLiteral kPath = "no such folder/model.onnx";
  vkc::ImportOptions options;
  options.dimensions = {{"n", {1, 6}}};
  auto graph = vkc::parseOnnxFile({*file, file}, kPath, options);
  llvm::consumeError(graph ? vkc::lowerGraph(*graph).takeError() : graph.takeError());
  options.isForInspection = true;
  llvm::consumeError(vkc::parseOnnxFile({*file, file}, kPath, options).takeError());
  return 0;
}
