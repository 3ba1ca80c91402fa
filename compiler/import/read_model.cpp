// Opens a model file, and tells its kind from its identifier.

#include "compiler/import/executorch/executorch.h"
#include "compiler/import/import.h"
#include "compiler/import/model_file.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

namespace vkc {
namespace {

Expected<aten::Graph> parse(const std::shared_ptr<llvm::MemoryBuffer>& file,
                            const ImportOptions& options) {
  const llvm::StringRef contents = file->getBuffer();
  const llvm::StringRef identifier = contents.substr(4, 4);
  const ArrayRef<uint8_t> bytes = llvm::arrayRefFromStringRef(contents);
  if (isExecuTorchIdentifier(identifier)) return parseExecuTorchFile(bytes, file, options);
  if (identifier == "VKCG") {
    if (options.dataFiles.empty() && options.dynamic.empty()) {
      return parseModelFile(bytes, file, options);
    }
    return fail("--data and --dynamic are for ExecuTorch's files; this one holds its weights, and ",
                "the dynamic_shapes that vkc.export was given");
  }
  if (contents.empty()) return fail("the file is empty; write it with vkc.export");
  if (identifier == "VKCB") {
    return fail("this is a compiled bundle, not a model; give the file that vkc.export wrote");
  }
  if (contents.take_front(2) == "PK") {
    return fail("this is a zip archive, not a model; if it is a .pt2 file, convert it with ",
                "`python -m vkc export`");
  }
  return fail(
      "this is not a vkc model; write one with vkc.export, or give an ExecuTorch .pte file");
}

}  // namespace

Expected<aten::Graph> readModel(llvm::StringRef path, const ImportOptions& options) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file) return fail(path, ": cannot read the model: ", file.getError().message());
  Expected<aten::Graph> graph = parse(std::move(*file), options);
  if (!graph) return fail(path, ": ", llvm::toString(graph.takeError()));
  return graph;
}

}  // namespace vkc
