// Methods with loops, and with symbols that the GPU computes.
#include "tests/runtime/gpu_fixture.h"

namespace vkc::test {
namespace {

class Steps : public GpuTest {
 protected:
  Steps() {
    driver.nonCoherent = true;
    sample.addLoops();
  }

  vkb::ScheduleT& schedule() { return *sample.program().schedules[1]; }

  SampleBundle sample{{0}};
};

TEST_F(Steps, LoopsRunAsOftenAsTheSymbolsSay) {
  for (const uint64_t budgetNs : {0, 1}) {
    options.submission_budget_ns = budgetNs;
    ASSERT_TRUE(succeeds(load(sample)));
    ASSERT_TRUE(succeeds(step(2)));
    EXPECT_EQ(total[1], 2 + 2 * 2 + 2 * 2);
    ASSERT_TRUE(succeeds(step(0)));
    EXPECT_EQ(total[1], 10);
    ASSERT_TRUE(succeeds(step(5)));
    EXPECT_EQ(total[1], 10 + 5 + 5 * 5 + 5);
  }
}

TEST_F(Steps, OnlyAReadMakesTheHostWait) {
  ASSERT_TRUE(succeeds(load(sample)));
  driver.calls.clear();
  ASSERT_TRUE(succeeds(step(5)));
  EXPECT_EQ(driver.calls["vkWaitForFences"], 2);
  EXPECT_EQ(driver.calls["vkQueueSubmit"], 2);
  EXPECT_EQ(driver.calls.count("vkBeginCommandBuffer"), 0U);
}

TEST_F(Steps, ManyTripsTakeSeveralSubmissions) {
  sample.root.methods[1]->sizes.emplace_back(vkb::SizeOpcode::Constant, 200, 0);
  sample.root.methods[1]->loops[0]->trips = sample.root.methods[1]->sizes.size() - 1;
  ASSERT_TRUE(succeeds(load(sample)));
  uint32_t buffers = 0;
  driver.onSubmit = [&](const VkSubmitInfo& batch) { buffers += batch.commandBufferCount; };
  driver.calls.clear();
  ASSERT_TRUE(succeeds(step(1)));
  EXPECT_EQ(total[1], 202);
  // No submission has over 64 trips, and most trips share a command buffer.
  EXPECT_GE(driver.calls["vkQueueSubmit"], 4);
  EXPECT_LT(buffers, 30U);
}

TEST_F(Steps, PassingALimitIsAStatusAndAResetRecovers) {
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_TRUE(fails(step(0), VKC_ERROR_INVALID_ARGUMENT, "its limit of 5 trips (b.py:2)"));
  EXPECT_TRUE(fails(step(2), VKC_ERROR_INVALID_ARGUMENT, "reset the model"));
  ASSERT_TRUE(succeeds(vkc_model_reset(model)));
  EXPECT_TRUE(succeeds(step(2)));

  sample.root.methods[1]->symbols[1]->max = 0;
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_TRUE(
      fails(step(2), VKC_ERROR_INVALID_ARGUMENT, "c.py:3 is 1, outside its bounds of 0 to 0"));
}

TEST_F(Steps, ARunCanBeCancelledBetweenReads) {
  ASSERT_TRUE(succeeds(load(sample)));
  driver.onSubmit = [&](const VkSubmitInfo&) { vkc_model_cancel(model); };
  EXPECT_TRUE(fails(step(2), VKC_ERROR_CANCELLED, "cancelled"));
}

TEST_F(Steps, EachCallOfARunMayFail) {
  ASSERT_TRUE(succeeds(load(sample)));
  for (int turn = 1;; ++turn) {
    ASSERT_TRUE(succeeds(vkc_model_reset(model)));
    int left = turn;
    driver.inject = [&](const std::string&) {
      return --left == 0 ? VK_ERROR_OUT_OF_DEVICE_MEMORY : VK_SUCCESS;
    };
    const vkc_status status = step(2);
    driver.inject = nullptr;
    ASSERT_EQ(status, left > 0 ? VKC_OK : VKC_ERROR_OUT_OF_MEMORY) << turn;
    if (left <= 0) continue;
    EXPECT_GT(turn, 12);
    EXPECT_EQ(total[1], 10);
    break;
  }
}

TEST_F(Steps, StepsThatDoNotFitAreRefused) {
  using vkb::StepKind;
  const std::vector<vkb::Step> sound = schedule().steps;
  const std::pair<size_t, vkb::Step> faults[] = {
      {0, {StepKind::Read, 1, 0}},   {0, {StepKind::Run, 0, 2}},
      {1, {StepKind::Enter, 2, 3}},  {1, {StepKind::Enter, 0, 7}},
      {1, {StepKind::Enter, 0, 99}}, {3, {StepKind::Enter, 0, 1}},
      {5, {StepKind::Run, 2, 5}},    {6, {StepKind::Read, 0, 0}},
      {6, {StepKind::Read, 2, 0}},   {6, {static_cast<StepKind>(9), 0, 0}}};
  for (const auto& [position, fault] : faults) {
    schedule().steps = sound;
    schedule().steps[position] = fault;
    EXPECT_TRUE(fails(load(sample), VKC_ERROR_INVALID_BUNDLE, "steps do not fit")) << position;
  }
  schedule().steps.clear();
  EXPECT_TRUE(fails(load(sample), VKC_ERROR_INVALID_BUNDLE, "a bound symbol is not read"));
}

}  // namespace
}  // namespace vkc::test
