// Many runs, many loads and many threads. Each result is compared exactly.
#include <malloc.h>

#include <thread>

#include "tests/runtime/gpu_fixture.h"

namespace vkc::test {
namespace {

class Endurance : public GpuTest {
 protected:
  Endurance() { driver.validate = false; }
};

int64_t heapBytes() {
  const auto heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

TEST_F(Endurance, TenThousandRunsDoNotGrow) {
  ASSERT_TRUE(succeeds(load()));
  int64_t before = 0;
  for (int run = -100; run < 10000; ++run) {
    if (run == 0) before = heapBytes();
    ASSERT_TRUE(succeeds(forward(1 + (run & 7))));
  }
  // The smallest allocation, leaked once a run, would be ten times this.
  EXPECT_LT(heapBytes() - before, 32 << 10);
  RecordProperty("heap_growth", static_cast<int>(heapBytes() - before));
}

TEST_F(Endurance, TwoHundredLoadsDoNotGrow) {
  const SampleBundle sample;
  int64_t before = 0;
  int objects = 0;
  size_t allocations = 0;
  for (int cycle = -20; cycle < 200; ++cycle) {
    ASSERT_TRUE(succeeds(load(sample)));
    ASSERT_TRUE(succeeds(forward(8)));
    if (cycle != -1) continue;
    before = heapBytes();
    objects = driver.liveObjects;
    allocations = liveAllocations();
  }
  EXPECT_EQ(driver.liveObjects, objects);
  EXPECT_EQ(liveAllocations(), allocations);
  // lavapipe's own heap grows a little with each shader that it compiles, so this is only shown.
  RecordProperty("heap_growth", static_cast<int>(heapBytes() - before));
}

TEST_F(Endurance, FourThreadsShareAContextAndABundle) {
  ASSERT_TRUE(succeeds(load()));
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int cycle = 0; cycle < 3; ++cycle) {
        vkc_model* own = nullptr;
        ASSERT_TRUE(succeeds(vkc_model_load(context, bundle, nullptr, &own)));
        vkc_method* forward = vkc_model_method(own, 0);
        for (int run = 0; run < 50; ++run) {
          EXPECT_TRUE(succeeds(runForward(forward, 1 + run % 8, static_cast<float>(thread))));
          EXPECT_TRUE(fails(runForward(forward, 10 + thread), VKC_ERROR_INVALID_ARGUMENT,
                            "[" + std::to_string(10 + thread) + ", 4]"));
        }
        EXPECT_TRUE(succeeds(vkc_model_reset(own)));
        vkc_model_destroy(own);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_F(Endurance, AnotherThreadCancelsRuns) {
  options.submission_budget_ns = 1;
  ASSERT_TRUE(succeeds(load(SampleBundle({0}))));
  std::atomic<bool> done = false;
  std::thread other([&] {
    for (; !done; std::this_thread::yield()) vkc_model_cancel(model);
  });
  vkc_status status = VKC_OK;
  while (status == VKC_OK) status = forward(2);
  done = true;
  other.join();
  EXPECT_TRUE(fails(status, VKC_ERROR_CANCELLED, "cancelled"));
  EXPECT_TRUE(succeeds(forward(3)));
}

}  // namespace
}  // namespace vkc::test
