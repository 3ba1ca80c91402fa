// Watches runtime-lite's host memory, all of which comes from the non-throwing forms of `new`. The
// driver's own allocations are not seen.
#pragma once

#include <atomic>
#include <cstddef>

namespace vkc::test {

/// The allocation that brings this to zero fails.
extern std::atomic<int> allocationsLeft;

size_t liveAllocations();

}  // namespace vkc::test
