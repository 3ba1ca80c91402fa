// Parses text IR, and prints what is accepted.
#include "compiler/ir/text/parse.h"
#include "compiler/ir/text/print.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  auto module = vkc::parseModule({reinterpret_cast<const char*>(data), size}, "fuzz.vkir");
  if (module) {
    vkc::printModule(*module, llvm::nulls());
  } else {
    llvm::consumeError(module.takeError());
  }
  return 0;
}
