// Joins runtime-lite to the compiler's tensors, for checking the GPU against the CPU evaluator.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/core/tensor.h"
#include "compiler/support/error.h"
#include "vkc/runtime.h"

namespace vkc {

/// The type in which a tensor crosses runtime-lite's boundary.
vkc_dtype boundaryType(DType dtype);
DType dtypeOf(vkc_dtype dtype);

/// One method of a bundle that is in memory.
class LoadedMethod {
 public:
  static Expected<LoadedMethod> load(vkc_context* context, std::string bundle,
                                     const std::string& name);

  Expected<std::vector<Tensor>> run(llvm::ArrayRef<Tensor> inputs);

  llvm::StringRef bundle() const { return *bundle_; }
  vkc_model* model() const { return model_.get(); }

 private:
  /// On the heap, since the model points into it.
  std::unique_ptr<std::string> bundle_;
  std::unique_ptr<vkc_model, void (*)(vkc_model*)> model_{nullptr, vkc_model_destroy};
  vkc_method* method_ = nullptr;
};

}  // namespace vkc
