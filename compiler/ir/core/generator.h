// The state from which a model draws its random numbers.
#pragma once

#include "compiler/ir/core/module.h"

namespace vkc {

/// Its 32-bit words. The runtime writes the seed, and a method that draws counts its runs.
enum GeneratorWord : uint8_t { SeedLow, SeedHigh, RunCount, Unused, GeneratorWordCount };

/// It is in a buffer on every target, where the runtime can write it.
inline State makeGeneratorState() {
  return {"<generator>", DType::I32, {IntExpr(GeneratorWordCount)}, {}, Layout{Storage::Buffer}};
}

inline bool isGenerator(const State& state) {
  const State generator = makeGeneratorState();
  return state.name == generator.name && state.dtype == generator.dtype &&
         state.shape == generator.shape && state.layout == generator.layout;
}

}  // namespace vkc
