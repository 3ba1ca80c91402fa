// From a module that has been through the passes to the programs of one target.
#pragma once

#include "compiler/bundle/method.h"
#include "compiler/bundle/shader_cache.h"

namespace vkc::bundle {

struct Hooks {
  /// Makes the module's kernels those of a variant after the first.
  llvm::function_ref<Error(const Variant&)> selectKernels;
  Progress progress;
  /// If set, it sees the shader of each dispatch before that is compiled.
  std::function<void(llvm::StringRef kernel, llvm::StringRef glsl)> onShader;
};

/// Builds a program for each variant, but for those that a device would never get to, because an
/// earlier program turned out to need no more. `methods` has one builder for each function.
Expected<Compilation> buildPrograms(const Module& module, const Target& target,
                                    ArrayRef<Variant> variants, const Hooks& hooks,
                                    llvm::MutableArrayRef<MethodBuilder> methods,
                                    ShaderCache& shaders, Contents& contents);

}  // namespace vkc::bundle
