#include "compiler/codegen/glsl/kernel_source.h"

#include "compiler/support/embedded_file.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/ErrorHandling.h"

namespace vkc {

llvm::StringRef kernelSource(llvm::StringRef fileName) {
  for (const EmbeddedFile& file : kernelFiles()) {
    if (file.name == fileName) return file.text;
  }
  llvm::report_fatal_error("kernels/ has no file " + fileName);
}

}  // namespace vkc
