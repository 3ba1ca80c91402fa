#include "compiler/codegen/plans/context.h"

#include <algorithm>
#include <bit>

namespace vkc {

unsigned KernelContext::workgroupSize(unsigned wanted, bool pinned) const {
  const unsigned size = std::min(wanted, std::bit_floor(target.limits.workgroupInvocations));
  if (!pinned || variant.subgroupSize == 0) return size;
  return std::clamp(size, variant.subgroupSize,
                    std::bit_floor(target.limits.workgroupSubgroups) * variant.subgroupSize);
}

}  // namespace vkc
