// The reader of ONNX files. It yields the same ATen graph as the other readers.
#pragma once

#include "compiler/import/bytes.h"
#include "compiler/import/import.h"

namespace vkc {

/// ONNX has no identifier, so this goes by the file's name, or by the field that writers put first.
bool looksLikeOnnx(llvm::StringRef path, llvm::StringRef contents);

/// Checks every part of `file` that it reads. Constants point into it, or into the external data
/// beside `path`.
Expected<aten::Graph> parseOnnxFile(const Bytes& file, llvm::StringRef path,
                                    const ImportOptions& options);

}  // namespace vkc
