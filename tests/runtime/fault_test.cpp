// Each Vulkan call, and each allocation, of a whole session fails in turn.
#include "tests/runtime/allocations.h"
#include "tests/runtime/each_failure.h"
#include "tests/runtime/gpu_fixture.h"

namespace vkc::test {
namespace {

class Faults : public GpuTest {
 protected:
  Faults() {
    driver.nonCoherent = true;
    options.pipeline_cache_path = cache.text.c_str();
    sample.expectStep();
  }

  /// Stops at the first failure.
  vkc_status session() {
    std::remove(cache.text.c_str());
    vkc_status status = load(sample);
    if (status == VKC_OK) status = forward(3);
    if (status == VKC_OK) status = vkc_model_reset(model);
    if (status == VKC_OK) status = step(1);
    const auto ignore = [](void*, const vkc_dispatch_profile*) {};
    if (status == VKC_OK) status = vkc_method_profile(method("step"), 1, ignore, nullptr);
    vkc_model_destroy(std::exchange(model, nullptr));
    constexpr int kInstanceAndDevice = 2;
    EXPECT_EQ(driver.liveObjects, context ? kInstanceAndDevice : 0);
    return status;
  }

  SampleBundle sample{{0}};
  TemporaryPath cache;
};

TEST_F(Faults, OpeningTheContext) {
  driver.validate = false;
  const auto failed =
      failEachCall(driver, VK_ERROR_OUT_OF_HOST_MEMORY, VKC_ERROR_OUT_OF_MEMORY, [&] {
        const vkc_status status = openContext();
        closeAll();
        EXPECT_EQ(driver.liveObjects, 0);
        return status;
      });
  EXPECT_TRUE(failed.count("vkCreateInstance") && failed.count("vkCreateDevice"));
}

TEST_F(Faults, OutOfMemoryInEachCall) {
  ASSERT_TRUE(succeeds(openContext()));
  const auto failed = failEachCall(driver, VK_ERROR_OUT_OF_DEVICE_MEMORY, VKC_ERROR_OUT_OF_MEMORY,
                                   [&] { return session(); });
  for (const char* function : {"vkAllocateMemory", "vkCreateComputePipelines", "vkCreateImageView",
                               "vkAllocateDescriptorSets", "vkInvalidateMappedMemoryRanges"}) {
    EXPECT_TRUE(failed.count(function)) << function;
  }
}

TEST_F(Faults, DeviceLostInEachCall) {
  ASSERT_TRUE(succeeds(openContext()));
  const auto failed =
      failEachCall(driver, VK_ERROR_DEVICE_LOST, VKC_ERROR_DEVICE_LOST, [&] { return session(); });
  EXPECT_TRUE(failed.count("vkQueueSubmit") && failed.count("vkWaitForFences"));
}

TEST_F(Faults, OutOfMemoryInEachCallWithABudget) {
  options.submission_budget_ns = 1;
  ASSERT_TRUE(succeeds(load(sample)));
  const auto failed = failEachCall(driver, VK_ERROR_OUT_OF_DEVICE_MEMORY, VKC_ERROR_OUT_OF_MEMORY,
                                   [&] { return forward(3); });
  EXPECT_TRUE(failed.count("vkQueueSubmit") && failed.count("vkGetQueryPoolResults"));
  driver.inject = [](auto& name) {
    return name == "vkCreateQueryPool" ? VK_ERROR_OUT_OF_DEVICE_MEMORY : VK_SUCCESS;
  };
  EXPECT_EQ(session(), VKC_ERROR_OUT_OF_MEMORY);
}

TEST_F(Faults, DeviceLostWhilePolling) {
  options.poll = true;
  ASSERT_TRUE(succeeds(load(sample)));
  driver.inject = [](auto& name) {
    return name == "vkGetFenceStatus" ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
  };
  EXPECT_TRUE(fails(forward(1), VKC_ERROR_DEVICE_LOST, "the GPU was lost"));
}

TEST_F(Faults, OutOfHostMemoryInEachAllocation) {
  driver.validate = false;
  options.submission_budget_ns = 1;
  int refusals = 0;
  for (int turn = 1;; ++turn) {
    allocationsLeft = turn;
    const vkc_status status = session();
    if (allocationsLeft.exchange(-1) > 0) break;
    EXPECT_TRUE(status == VKC_OK || status == VKC_ERROR_OUT_OF_MEMORY) << vkc_last_error();
    refusals += status != VKC_OK;
  }
  EXPECT_GT(refusals, 50);
}

}  // namespace
}  // namespace vkc::test
