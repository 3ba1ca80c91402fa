// Parses text IR, and prints what is accepted.
#include "compiler/ir/parse.h"
#include "compiler/ir/print.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  auto module = vkc::parseModule({reinterpret_cast<const char*>(data), size}, "fuzz.vkir");
  if (module) {
    vkc::printModule(*module, llvm::nulls());
  } else {
    llvm::consumeError(module.takeError());
  }
  return 0;
}
