// The linker's --wrap sends each call of these operators here, by their mangled names.
#include "tests/runtime/allocations.h"

#include <algorithm>
#include <mutex>
#include <new>

namespace vkc::test {
namespace {

std::mutex mutex;
void* live[1 << 16];
size_t liveCount = 0;

void* remember(void* block) {
  const std::lock_guard lock(mutex);
  return live[liveCount++] = block;
}

void forget(void* block) {
  const std::lock_guard lock(mutex);
  liveCount = std::remove(live, live + liveCount, block) - live;
}

}  // namespace

std::atomic<int> allocationsLeft{-1};

size_t liveAllocations() {
  const std::lock_guard lock(mutex);
  return liveCount;
}

#define WRAP_NEW(name)                                                            \
  extern "C" void* __real_##name(size_t, const std::nothrow_t&);                  \
  extern "C" void* __wrap_##name(size_t size, const std::nothrow_t& tag) {        \
    return --allocationsLeft == 0 ? nullptr : remember(__real_##name(size, tag)); \
  }
WRAP_NEW(_ZnwmRKSt9nothrow_t)
WRAP_NEW(_ZnamRKSt9nothrow_t)

// The sized forms pass their work to the plain ones.
#define WRAP_DELETE(name)                      \
  extern "C" void __real_##name(void*);        \
  extern "C" void __wrap_##name(void* block) { \
    forget(block);                             \
    __real_##name(block);                      \
  }                                            \
  extern "C" void __wrap_##name##m(void* block, size_t) { __wrap_##name(block); }
WRAP_DELETE(_ZdlPv)
WRAP_DELETE(_ZdaPv)

}  // namespace vkc::test
