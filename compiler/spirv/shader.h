// From GLSL to a module that may go into a bundle.
#pragma once

#include <vector>

#include "compiler/spirv/reflect.h"

namespace vkc::spirv {

struct Shader {
  Words words;
  std::vector<Descriptor> descriptors;
  Needs needs;
};

/// Compiles, optimises, validates and reflects a shader, and checks the driver rules about code.
/// Several threads may call it at once.
Expected<Shader> compileShader(llvm::StringRef glsl, const Quirks& quirks = {});

}  // namespace vkc::spirv
