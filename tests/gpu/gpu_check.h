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
  /// The best program for this GPU, or else the portable one that uses no optional feature.
  bool native = false;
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
/// Each of the choices has `native` one way below kLayoutChoices, and the other way up to twice
/// that.
GpuCheck layoutChoice(unsigned number);

/// Says what is wrong with the module's first method, or nothing. A method with dynamic sizes is
/// run large, small and in between.
std::string faultOnGpu(vkc_context* context, llvm::function_ref<Module()> makeModule,
                       const GpuCheck& check);

}  // namespace vkc
