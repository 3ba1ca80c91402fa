// Files that cmake/Embed.cmake builds into the compiler.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace vkc {

struct EmbeddedFile {
  /// Without its folder.
  llvm::StringRef name;
  llvm::StringRef text;
};

/// kernels/*.glsl.
llvm::ArrayRef<EmbeddedFile> kernelFiles();
/// compiler/target/builtin/*.json.
llvm::ArrayRef<EmbeddedFile> targetFiles();

}  // namespace vkc
