// A dispatch has no parameters of its own but its numbers of workgroups. So the nth slice lays its
// workgroups out in n layers, and prelude.glsl finds the first of them from that number.
#include "compiler/codegen/slices.h"

#include <algorithm>

#include "compiler/support/error.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {

int64_t groupsInSlice(int64_t groups, uint64_t flops, const Target& target) {
  const uint64_t budget = target.preferences.submissionFlops();
  if (budget == 0 || flops <= budget || groups <= 1) return 0;
  const double share = static_cast<double>(budget) / static_cast<double>(flops);
  const auto fitting = static_cast<int64_t>(share * static_cast<double>(groups));
  const uint64_t slices = llvm::divideCeil(groups, std::clamp<int64_t>(fitting, 1, kMostGroups));
  return static_cast<int64_t>(llvm::divideCeil(groups, slices));
}

std::vector<ShaderSource> slicesOf(ShaderSource shader) {
  const int64_t size = shader.sliceGroups;
  if (size == 0) return {std::move(shader)};
  const IntExpr& all = shader.groups[0];
  const int64_t count = ceilDiv(all.max(), size).max();
  std::vector<ShaderSource> slices;
  for (int64_t number = 1; number <= count; ++number) {
    const IntExpr groups = min(max(all - (number - 1) * size, 0), size);
    ShaderSource& slice = slices.emplace_back(shader);
    slice.groups = {ceilDiv(groups, number), number, 1};
    slice.share = static_cast<double>(groups.max()) / static_cast<double>(all.max());
    slice.notes.emplace_back("slice", concat(number, " of ", count));
  }
  return slices;
}

}  // namespace vkc
