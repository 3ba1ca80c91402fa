// Opens a model file, and tells its kind from its identifier.

#include "compiler/import/constant_inputs.h"
#include "compiler/import/executorch/executorch.h"
#include "compiler/import/import.h"
#include "compiler/import/model_file.h"
#include "compiler/import/onnx/onnx.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

namespace vkc {
namespace {

/// For the formats that need no constants in order to be read.
Expected<aten::Graph> withConstants(Expected<aten::Graph> graph, const ImportOptions& options) {
  if (!graph) return graph;
  if (!options.dimensions.empty()) {
    return fail("--dim is for ONNX files; bound this model's sizes when you export it");
  }
  try {
    fixInputs(*graph, options);
  } catch (const lowering::Refusal& refusal) {
    return fail(refusal.what());
  }
  return graph;
}

Expected<aten::Graph> parse(const std::shared_ptr<llvm::MemoryBuffer>& file, llvm::StringRef path,
                            const ImportOptions& options) {
  const llvm::StringRef contents = file->getBuffer();
  const llvm::StringRef identifier = contents.substr(4, 4);
  const ArrayRef<uint8_t> bytes = llvm::arrayRefFromStringRef(contents);
  if (isExecuTorchIdentifier(identifier)) {
    return withConstants(parseExecuTorchFile(bytes, file, options), options);
  }
  if (identifier == "VKCG") {
    if (options.dataFiles.empty() && options.dynamic.empty()) {
      return withConstants(parseModelFile(bytes, file, options), options);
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
  if (identifier == "ORTM") {
    return fail("this is in ONNX Runtime's .ort format; give the .onnx file that it was made from");
  }
  if (contents.take_front(23) == "version https://git-lfs") {
    return fail("this is a Git LFS pointer, not a model; fetch the file with `git lfs pull`");
  }
  if (looksLikeOnnx(path, contents)) {
    if (options.dataFiles.empty() && options.dynamic.empty()) {
      return parseOnnxFile({bytes, file}, path, options);
    }
    return fail("--data and --dynamic are for ExecuTorch's files; an ONNX file names its external ",
                "data itself, and --dim bounds its sizes");
  }
  return fail("this is not a vkc model; write one with vkc.export, or give an ExecuTorch .pte ",
              "file or an ONNX file");
}

}  // namespace

Expected<aten::Graph> readModel(llvm::StringRef path, const ImportOptions& options) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file) return fail(path, ": cannot read the model: ", file.getError().message());
  Expected<aten::Graph> graph = parse(std::move(*file), path, options);
  if (!graph) return fail(path, ": ", llvm::toString(graph.takeError()));
  return graph;
}

}  // namespace vkc
