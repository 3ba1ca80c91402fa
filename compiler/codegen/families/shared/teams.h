// Rows of steps, each shared by a team of invocations. kernels/team.glsl is its GLSL.
#pragma once

#include "compiler/codegen/family.h"

namespace vkc {

/// The most steps that a member keeps in registers from one pass to the next.
constexpr int64_t kMostKeptSteps = 8;

struct TeamWork {
  IntExpr rows;
  IntExpr steps;
  /// Members of a team are neighbours, which suits rows that are contiguous. Otherwise teams are.
  bool adjacent = true;
  /// How often a member goes over its steps. It fetches them anew unless it keeps them all.
  int passes = 1;
  /// Only one invocation needs a team's result, so a small team may do without shuffles.
  bool mayGather = false;

  /// Each is "SIZE of WORKGROUP_SIZE".
  std::vector<Candidate> candidates(const KernelContext& context,
                                    DType arithmetic = DType::F32) const;
  std::string versionOneKey(llvm::StringRef kernel) const;
  /// Defines ROWS, STEPS and what team.glsl asks for, and ends the shader with `file`.
  ShaderSource finish(ShaderBuilder& shader, const KernelChoice& choice, llvm::StringRef kernel,
                      llvm::StringRef file) const;
};

/// Whether members of a team should meet by subgroup shuffles, and not only in shared memory.
inline bool shufflesPay(const Target& target) {
  return target.costs.teams.shuffleSteps <= target.costs.teams.barrierSteps;
}

inline int64_t teamSizeOf(const KernelChoice& choice) {
  return numbersIn<1>(choice.configuration)[0];
}

}  // namespace vkc
