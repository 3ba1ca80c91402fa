// Runs under a time budget, by a clock that the test sets, and their cancellation.
#include "tests/runtime/gpu_fixture.h"

namespace vkc::test {
namespace {

using Parts = std::vector<uint32_t>;
constexpr uint64_t kMs = 1'000'000;

class Pacing : public GpuTest {
 protected:
  Pacing() {
    options.submission_budget_ns = 4 * kMs;
    driver.editProperties = [](auto& gpu) { gpu.limits.timestampPeriod = 1; };
    driver.timestamp = [this](uint32_t query) { return query % 2 * times.at(query / 2) * kMs; };
    driver.onSubmit = [this](const VkSubmitInfo& batch) {
      // No part is queued behind another.
      EXPECT_EQ(driver.calls["vkWaitForFences"], static_cast<int>(parts.size()));
      parts.push_back(batch.commandBufferCount);
      if (parts.size() == cancelAt) vkc_model_cancel(model);
    };
    // "forward" repeats its last dispatch, and "step" its only one, to make six.
    for (const size_t method : {0, 1}) {
      auto& dispatches = sample.program().schedules[method]->dispatches;
      dispatches.back()->submit_before = false;
      dispatches.back()->barrier_before = true;
      while (dispatches.size() < times.size()) {
        dispatches.push_back(std::make_unique<vkb::DispatchT>(*dispatches.back()));
      }
    }
  }

  vkc_status open() {
    const vkc_status status = load(sample);
    taken();
    return status;
  }

  /// The dispatches in each submission since the last call.
  Parts taken() {
    driver.calls.clear();
    return std::exchange(parts, {});
  }

  Parts partsOfForward(int64_t rows) {
    EXPECT_TRUE(succeeds(forward(rows)));
    return taken();
  }

  SampleBundle sample{{0}};
  /// Of each dispatch, in ms.
  std::vector<uint64_t> times = {1, 1, 1, 1, 1, 1};
  Parts parts;
  size_t cancelAt = 0;
};

TEST_F(Pacing, CutsARunByTheTimesOfTheLast) {
  ASSERT_TRUE(succeeds(open()));
  EXPECT_EQ(partsOfForward(2), Parts({1, 1, 1, 1, 1, 1}));
  times = {3, 2, 2, 9, 1, 1};
  EXPECT_EQ(partsOfForward(2), Parts({4, 2}));
  EXPECT_EQ(partsOfForward(2), Parts({1, 2, 1, 2}));
}

TEST_F(Pacing, ExpectsLargerShapesToTakeLonger) {
  ASSERT_TRUE(succeeds(open()));
  partsOfForward(6);
  EXPECT_EQ(partsOfForward(8), Parts({2, 2, 2}));
  EXPECT_EQ(partsOfForward(1), Parts({4, 2}));
  EXPECT_EQ(partsOfForward(8), Parts({1, 1, 1, 1, 1, 1}));
}

TEST_F(Pacing, SubmitsEachDispatchAloneWithoutTimestamps) {
  driver.timestamps = false;
  ASSERT_TRUE(succeeds(open()));
  partsOfForward(2);
  EXPECT_EQ(partsOfForward(2), Parts({1, 1, 1, 1, 1, 1}));
}

TEST_F(Pacing, NeitherRecordsNorAllocates) {
  ASSERT_TRUE(succeeds(open()));
  partsOfForward(2);
  ASSERT_TRUE(succeeds(forward(2)));
  const std::map<std::string, int> expected = {{"vkResetFences", 2},
                                               {"vkQueueSubmit", 2},
                                               {"vkWaitForFences", 2},
                                               {"vkGetQueryPoolResults", 2}};
  EXPECT_EQ(driver.calls, expected);
}

TEST_F(Pacing, AWaitThatTimesOutCanBeRepeated) {
  ASSERT_TRUE(succeeds(open()));
  driver.onSubmit = nullptr;
  const int64_t amount = 2;
  vkc_method* found = method("step");
  ASSERT_TRUE(succeeds(vkc_method_set_input(found, 0, VKC_DTYPE_INT64, &amount, sizeof amount)));
  ASSERT_TRUE(succeeds(vkc_method_submit(found)));
  EXPECT_TRUE(
      fails(vkc_method_run(method("width")), VKC_ERROR_INVALID_ARGUMENT, "'step' is still"));
  EXPECT_TRUE(fails(vkc_model_reset(model), VKC_ERROR_INVALID_ARGUMENT, "'step' is still"));

  int waits = 0;
  driver.inject = [&](const std::string& name) {
    return name == "vkWaitForFences" && ++waits % 2 ? VK_TIMEOUT : VK_SUCCESS;
  };
  int timeouts = 0;
  while (vkc_method_wait(found, 60'000 * kMs) == VKC_ERROR_TIMEOUT) ++timeouts;
  driver.inject = nullptr;
  EXPECT_EQ(timeouts, 6);
  ASSERT_TRUE(succeeds(vkc_method_get_output(found, 0, total, sizeof total)));
  EXPECT_EQ(total[1], 12);
}

TEST_F(Pacing, ACancelledRunThatWroteNoStateLeavesItAsItWas) {
  ASSERT_TRUE(succeeds(open()));
  ASSERT_TRUE(succeeds(step(1)));
  taken();
  cancelAt = 2;
  EXPECT_TRUE(fails(forward(2), VKC_ERROR_CANCELLED, "the run was cancelled"));
  EXPECT_EQ(taken(), Parts({1, 1}));
  float y[8];
  EXPECT_TRUE(fails(vkc_method_get_output(method(nullptr), 0, y, sizeof y),
                    VKC_ERROR_INVALID_ARGUMENT, "has no value"));
  cancelAt = 0;
  ASSERT_TRUE(succeeds(step(0)));
  EXPECT_EQ(total[1], 6);
  EXPECT_TRUE(succeeds(forward(3)));
}

TEST_F(Pacing, HalfWrittenStateIsRefusedUntilAReset) {
  ASSERT_TRUE(succeeds(open()));
  cancelAt = 3;
  EXPECT_TRUE(fails(step(1), VKC_ERROR_CANCELLED, "cancelled"));
  EXPECT_TRUE(fails(step(1), VKC_ERROR_INVALID_ARGUMENT, "reset the model"));
  ASSERT_TRUE(succeeds(vkc_model_reset(model)));
  ASSERT_TRUE(succeeds(step(1)));
  EXPECT_EQ(total[1], 6);
}

TEST_F(Pacing, ACancelTooEarlyOrTooLateChangesNothing) {
  ASSERT_TRUE(succeeds(open()));
  vkc_model_cancel(model);
  vkc_model_cancel(nullptr);
  cancelAt = 6;
  ASSERT_TRUE(succeeds(step(1)));
  ASSERT_TRUE(succeeds(step(1)));
  EXPECT_EQ(total[1], 12);
}

TEST_F(Pacing, DestroyingTheModelDropsTheRestOfARun) {
  ASSERT_TRUE(succeeds(open()));
  partsOfForward(2);
  ASSERT_TRUE(succeeds(vkc_method_submit(method(nullptr))));
  closeAll();
  EXPECT_EQ(taken(), Parts({4}));
}

}  // namespace
}  // namespace vkc::test
