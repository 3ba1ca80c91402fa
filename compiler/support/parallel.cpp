#include "compiler/support/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "llvm/Support/Threading.h"

namespace vkc {

// llvm::parallelFor hands out fixed shares, which is slow for items as unequal as shaders, and it
// does not pass exceptions on.
void parallelFor(size_t count, llvm::function_ref<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  const size_t threads =
      std::min<size_t>(count, llvm::hardware_concurrency().compute_thread_count());
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, drain));
  drain();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace vkc
