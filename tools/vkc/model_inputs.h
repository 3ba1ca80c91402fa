// The flags that name a model, one of its methods and its inputs, for the CPU evaluator.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "tools/vkc/command.h"

namespace vkc {

class ModelInputFlags {
 public:
  explicit ModelInputFlags(Command& command);

  const std::string& path() const { return path_; }
  bool hasInputs() const { return !inputs_.empty(); }
  /// The index of the one that is named, or else of the only one, or else of "forward".
  Expected<unsigned> findMethod(const Module& module) const;
  Expected<std::vector<Tensor>> readInputs(const Function& function) const;

 private:
  llvm::cl::opt<std::string> path_;
  llvm::cl::list<std::string> inputs_;
  llvm::cl::opt<std::string> method_;
};

}  // namespace vkc
