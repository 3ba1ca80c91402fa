// The flags and the input that every subcommand that compiles has in common.
#pragma once

#include <string>

#include "compiler/driver/compile.h"
#include "tools/vkc/import_flags.h"

namespace vkc {

class CompileFlags : public ImportFlags {
 public:
  /// `fallbackTarget`, if given, stands in for an absent --target.
  explicit CompileFlags(Command& command, llvm::StringRef fallbackTarget = "");

  /// `passes.target` is the first of the targets.
  Expected<CompileOptions> options() const;

 private:
  enum class PackedDim : uint8_t { Width, Height, Channels, Auto };
  enum class StorageFlag : uint8_t { Auto, Buffer, Texture };

  llvm::cl::list<std::string> targets_;
  llvm::StringRef fallbackTarget_;
  llvm::cl::opt<std::string> tuning_;
  llvm::cl::opt<Precision> precision_;
  llvm::cl::list<std::string> keepFp32_;
  llvm::cl::opt<bool> noHalfArithmetic_;
  llvm::cl::opt<Quantization> quantize_;
  llvm::cl::opt<unsigned> groupSize_;
  llvm::cl::opt<StorageFlag> storage_;
  llvm::cl::opt<PackedDim> packedDim_;
  llvm::cl::opt<unsigned> subgroupSize_;
  llvm::cl::opt<bool> noFuse_;
  llvm::cl::opt<bool> timePasses_;
  llvm::cl::list<std::string> printAfter_;
  llvm::cl::opt<bool> verifyEach_;
};

}  // namespace vkc
