#include "compiler/ir/core/binary_search.h"

#include <algorithm>
#include <bit>

namespace vkc {

std::vector<int32_t> searchStrides(const IntExpr& size) {
  std::vector<int32_t> strides;
  const auto most = static_cast<uint32_t>(std::max<int64_t>(size.max(), 0));
  for (uint32_t stride = std::bit_floor(most); stride > 0; stride /= 2) {
    strides.push_back(static_cast<int32_t>(stride));
  }
  return strides;
}

Expr searchStep(const Expr& count, int32_t stride, const IntExpr& size, SearchTest test) {
  const Expr last = count + intLiteral(stride - 1);
  const Expr passes =
      apply(ExprKind::And, {apply(ExprKind::Lt, {last, indexValue(size)}), test(last)});
  return select(passes, count + intLiteral(stride), count);
}

Expr countLeading(const IntExpr& size, SearchTest test) {
  Expr count = intLiteral(0);
  for (const int32_t stride : searchStrides(size)) count = searchStep(count, stride, size, test);
  return count;
}

}  // namespace vkc
