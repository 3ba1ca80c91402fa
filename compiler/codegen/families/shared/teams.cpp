#include "compiler/codegen/families/shared/teams.h"

#include <cmath>
#include "compiler/ir/integers/typical_size.h"

namespace vkc {

namespace {

constexpr int64_t kLargestGatheredTeam = 16;

bool wantsSubgroups(const TeamWork& work, const Target& target) {
  return shufflesPay(target) && work.steps.max() > 1 &&
         (work.adjacent || work.rows.max() < target.preferences.busyInvocations);
}

/// In steps of one invocation: those of a row, times the rounds that it takes to run all rows.
double estimate(const TeamWork& work, double size, double teams, const Target& target,
                TypicalSize typical) {
  const Costs::Teams& costs = target.costs.teams;
  const double steps = typical(work.steps);
  const double perMember = std::ceil(steps / size);
  const double combining = costs.shuffleSteps * std::log2(size) +
                           costs.barrierSteps * ((size > 32 ? 1 : 0) + (size > 256 ? 2 : 0));
  // Neighbours that do not read neighbouring memory waste most of what they fetch.
  const double run = work.adjacent ? std::min(size, steps) : teams;
  const double scattered =
      work.adjacent && perMember == 1 ? 1 : std::max(1.0, costs.coalescedSteps / run);
  const double rounds =
      std::max(1.0, typical(work.rows) * size / target.preferences.busyInvocations);
  const double fetches = perMember > kMostKeptSteps ? work.passes * perMember : perMember;
  return rounds * (fetches * scattered + combining);
}

}  // namespace

std::vector<Candidate> TeamWork::candidates(const KernelContext& context, DType arithmetic) const {
  const bool pinned = wantsSubgroups(*this, context.target);
  const int64_t mostSteps = std::max<int64_t>(steps.max(), 1);
  std::vector<Candidate> candidates;
  for (unsigned size = 1; size <= context.workgroupSize(512, pinned) && size < 2 * mostSteps;
       size *= 2) {
    const unsigned workgroup =
        context.workgroupSize(std::max(adjacent ? size : 8 * size, 64U), pinned);
    const unsigned teams = workgroup / size;
    const double cost = costOverSizes(
        [&](TypicalSize typical) { return estimate(*this, size, teams, context.target, typical); });
    candidates.push_back({concat(size, " of ", workgroup), cost, arithmetic});
  }
  return candidates;
}

std::string TeamWork::versionOneKey(llvm::StringRef kernel) const {
  return concat(kernel, " ", rows.max(), "x", steps.max(), adjacent ? " along" : " across");
}

ShaderSource TeamWork::finish(ShaderBuilder& shader, const KernelChoice& choice,
                              llvm::StringRef kernel, llvm::StringRef file) const {
  const auto [size, workgroup] = numbersIn<2>(choice.configuration);
  // The steps are not those that were ranked if a constant has another reader's layout.
  const bool shuffles = wantsSubgroups(*this, shader.target) && shader.variant.subgroupSize != 0 &&
                        shader.workgroupSize(workgroup, true) == workgroup;
  // With narrow subgroups, most of a workgroup's are spared the gathering.
  const bool gathers = mayGather && size > 1 && size <= kLargestGatheredTeam &&
                       (!shuffles || shader.variant.subgroupSize <= kLargestGatheredTeam);
  if (shuffles && !gathers) shader.useSubgroups();
  shader.define("GATHERS", int{gathers});
  shader.define("ROWS", rows);
  shader.define("STEPS", steps);
  shader.define("TEAM_SIZE", size);
  shader.define("TEAM_STRIDE", adjacent ? 1 : workgroup / size);
  return shader.finish(concat(kernel, " ", choice.configuration), {"team.glsl", file}, workgroup,
                       ceilDiv(rows, workgroup / size) * choice.enabled);
}

}  // namespace vkc
