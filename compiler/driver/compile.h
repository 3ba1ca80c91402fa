// The compiler's entry point: from a module to a bundle.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/pipeline.h"
#include "compiler/support/progress.h"

namespace vkc {

/// A run whose result goes into the bundle, for a device to check itself against.
struct SelfTest {
  unsigned method = 0;
  std::vector<Tensor> inputs;
};

/// Bytes by key, which the bundle carries for the app.
using AppMetadata = std::map<std::string, std::string>;

struct CompileOptions {
  /// Its `target` is replaced by each of `targets` in turn.
  PassOptions passes;
  /// Best first. If it is empty, the default target is used.
  std::vector<Target> targets;
  /// Builds only the program that is pinned to this size; 0 is the one without subgroups.
  std::optional<uint32_t> subgroupSize;
  /// The most GPU memory that a target's programs may plan for, in bytes.
  std::optional<uint64_t> memoryLimit;
  /// If set, it gives the self-test for the module that is being compiled.
  std::function<Expected<SelfTest>(const Module&)> selfTest;
  /// It is called after the source, which may be where the metadata comes from.
  std::function<AppMetadata()> metadata = [] { return AppMetadata(); };
  Instrumentation instrumentation;
  Progress progress = [](llvm::StringRef, uint64_t, uint64_t) {};
  /// If set, it sees the shader of each dispatch before that is compiled.
  std::function<void(llvm::StringRef kernel, llvm::StringRef glsl)> onShader;
  /// For checking a bundle against its IR. The first may change the module that the passes leave,
  /// and the second is given it once its shaders are made.
  std::function<Error(Module&)> afterPasses;
  std::function<void(Module)> afterCodegen;
};

/// Gives a module as it was imported. The passes change it, so each target asks for its own.
using ModuleSource = llvm::function_ref<Expected<Module>()>;

/// The same module and options give the same bytes.
Expected<std::string> compileToBytes(ModuleSource source, const CompileOptions& options);

/// However it fails, a file that is already at `path` stays as it was.
Error compileToFile(ModuleSource source, const CompileOptions& options, llvm::StringRef path);

}  // namespace vkc
