// Compiles IR, runs it through runtime-lite on poisoned memory, and compares with the evaluator.
#pragma once

#include <functional>
#include <string>

#include "compiler/passes/passes.h"
#include "vkc/runtime.h"

namespace vkc {

struct GpuCheck {
  /// Their target is ignored.
  PassOptions passes;
  /// "native" or a built-in target, of which the best program is run.
  std::string target = "portable";
  /// Each kernel takes the candidate with this place in its ranking, as under `vkc tune`.
  unsigned candidate = 0;
  /// If not empty, only the candidates with this in their names count. Some node must have one.
  std::string candidateName;
  /// Gives the compiler statistics of the values, without which it does not multiply in halves.
  bool calibrate = false;
  /// Dot products take unsigned by signed bytes, as in the second program for an Adreno.
  bool mixedDots = false;
  bool fewPipelines = false;
  /// Gives each tensor memory of its own, and afterwards reads its padding back. Otherwise memory
  /// is reused as the planner decides.
  bool readPadding = true;
  /// Changes the module after the passes.
  std::function<void(Module&)> tamper;

  /// Such as "texture_height_fp16_native".
  std::string name() const;
};

/// Storages, times packed dimensions, times precisions.
constexpr unsigned kLayoutChoices = 12;
/// Each of the choices has the native target one way below kLayoutChoices, and the other way up to
/// twice that.
GpuCheck layoutChoice(unsigned number);

/// The most candidates that any of the module's kernels has.
size_t candidateCount(llvm::function_ref<Module()> makeModule, const GpuCheck& check);

/// Says what is wrong with the module's first method, or nothing. A method with dynamic sizes is
/// run large, small and in between.
std::string faultOnGpu(vkc_context* context, llvm::function_ref<Module()> makeModule,
                       const GpuCheck& check);

}  // namespace vkc
