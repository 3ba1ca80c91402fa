// The flags that name a model, one of its methods and its inputs, for the CPU evaluator.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/core/module.h"
#include "tools/vkc/command.h"

namespace vkc {

/// The index of the method `name`. An empty name finds the only one, or else "forward".
Expected<unsigned> findMethod(const Module& module, const std::string& name);
/// Reads .npy files, each given by position or as NAME=FILE.
Expected<std::vector<Tensor>> readInputs(const Function& function,
                                         const std::vector<std::string>& arguments);

/// The same for several runs: each takes as many files as `function` has inputs.
Expected<std::vector<std::vector<Tensor>>> readSamples(const Function& function,
                                                       ArrayRef<std::string> arguments);

class ModelInputFlags {
 public:
  explicit ModelInputFlags(Command& command);

  const std::string& path() const { return path_; }
  const std::string& method() const { return method_; }
  bool hasInputs() const { return !inputs_.empty(); }
  Expected<unsigned> findMethod(const Module& module) const;
  Expected<std::vector<Tensor>> readInputs(const Function& function) const;
  Expected<std::vector<std::vector<Tensor>>> readSamples(const Function& function) const;

 private:
  llvm::cl::opt<std::string> path_;
  llvm::cl::list<std::string> inputs_;
  llvm::cl::opt<std::string> method_;
};

}  // namespace vkc
