// The flags and the input that every subcommand that compiles has in common.
#pragma once

#include <memory>
#include <string>

#include "compiler/driver/calibration.h"
#include "compiler/driver/compile.h"
#include "tools/vkc/import_flags.h"

namespace vkc {

class CompileFlags : public ImportFlags {
 public:
  /// `fallbackTarget`, if given, stands in for an absent --target.
  explicit CompileFlags(Command& command, llvm::StringRef fallbackTarget = "");

  /// `passes.target` is the first of the targets.
  Expected<CompileOptions> options() const;

  /// The model, with the evidence of --calibrate. That is for `method`, unless it names another.
  Expected<Module> loadModule(llvm::StringRef path, const std::string& method = "") const;
  bool calibrates() const { return !calibration_.empty(); }

  /// Declares a flag that, like --calibrate, takes all the files that follow it.
  void addFileList(const llvm::cl::list<std::string>& flag) {
    fileLists_.push_back(std::addressof(flag));
  }
  std::vector<std::string> filesOf(const llvm::cl::list<std::string>& flag) const;

 private:
  enum class PackedDim : uint8_t { Width, Height, Channels, Auto };
  enum class StorageFlag : uint8_t { Auto, Buffer, Texture };

  llvm::cl::list<std::string> targets_;
  llvm::StringRef fallbackTarget_;
  llvm::cl::opt<std::string> tuning_;
  llvm::cl::opt<Precision> precision_;
  llvm::cl::list<std::string> keepFp32_;
  llvm::cl::opt<bool> noHalfArithmetic_;
  llvm::cl::list<std::string> calibration_;
  llvm::cl::list<std::string> moreFiles_;
  llvm::cl::opt<Quantization> quantize_;
  llvm::cl::opt<unsigned> groupSize_;
  llvm::cl::opt<double> bits_;
  llvm::cl::opt<bool> narrowIo_;
  llvm::cl::opt<bool> fewPipelines_;
  llvm::cl::opt<StorageFlag> storage_;
  llvm::cl::opt<PackedDim> packedDim_;
  llvm::cl::opt<unsigned> subgroupSize_;
  llvm::cl::opt<unsigned> memoryLimit_;
  llvm::cl::opt<bool> noFuse_;
  llvm::cl::opt<bool> timePasses_;
  llvm::cl::list<std::string> printAfter_;
  llvm::cl::opt<bool> verifyEach_;

  /// The flag that the word at `position` of the command line follows, if any.
  const llvm::cl::list<std::string>* fileListBefore(unsigned position) const;
  Expected<std::vector<Sample>> readCalibration(const Module& module, std::string method) const;

  std::vector<const llvm::cl::list<std::string>*> fileLists_ = {std::addressof(calibration_)};
  /// The model is read again for each target, but run only once.
  mutable std::optional<Calibration> calibrated_;
};

}  // namespace vkc
