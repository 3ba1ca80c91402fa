#include "compiler/passes/helpers/bit_budget.h"

#include <queue>

namespace vkc {

std::vector<unsigned> shareBits(llvm::ArrayRef<Claim> claims, double spare) {
  std::vector<unsigned> widths(claims.size(), kLeastBits);
  const auto growth = [&](size_t tensor, const ForEachWidth& figures) {
    const unsigned now = widths[tensor] - kLeastBits;
    return figures[now + 1] - figures[now];
  };
  std::priority_queue<std::pair<double, size_t>> offers;
  const auto offer = [&](size_t i) {
    if (widths[i] == kMostBits) return;
    offers.emplace(-growth(i, claims[i].losses) / growth(i, claims[i].sizes), i);
  };
  for (size_t i = 0; i < claims.size(); ++i) offer(i);
  while (!offers.empty()) {
    const size_t i = offers.top().second;
    offers.pop();
    if (growth(i, claims[i].sizes) > spare) continue;
    spare -= growth(i, claims[i].sizes);
    ++widths[i];
    offer(i);
  }
  return widths;
}

}  // namespace vkc
