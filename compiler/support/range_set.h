// A set of integers, such as byte offsets, kept as the fewest half-open ranges.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace vkc {

class RangeSet {
 public:
  void insert(uint64_t begin, uint64_t end) {
    auto range = beginByEnd_.lower_bound(begin);
    while (range != beginByEnd_.end() && range->second <= end) {
      begin = std::min(begin, range->second);
      end = std::max(end, range->first);
      range = beginByEnd_.erase(range);
    }
    beginByEnd_.emplace_hint(range, end, begin);
  }

  /// The end of the first range that meets [begin, end), or 0 if none does.
  uint64_t endOfOverlap(uint64_t begin, uint64_t end) const {
    const auto range = beginByEnd_.upper_bound(begin);
    return range != beginByEnd_.end() && range->second < end ? range->first : 0;
  }

  bool overlaps(uint64_t begin, uint64_t end) const { return endOfOverlap(begin, end) != 0; }

 private:
  std::map<uint64_t, uint64_t> beginByEnd_;
};

}  // namespace vkc
