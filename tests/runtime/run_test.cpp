// Running a loaded model: shapes, state, checks, waiting, and what a run may cost.
#include <cmath>

#include "tests/runtime/gpu_fixture.h"
#include "tests/runtime/hooks/hooks.h"

namespace vkc::test {
namespace {

using Running = GpuTest;
constexpr vkc_status kInvalid = VKC_ERROR_INVALID_ARGUMENT;

TEST_F(Running, ShapesChangeWithoutRecordingAllocatingOrCompiling) {
  ASSERT_TRUE(succeeds(load()));
  driver.calls.clear();
  for (const int rows : {8, 1, 8, 3})
    EXPECT_TRUE(succeeds(forward(rows, static_cast<float>(rows))));
  for (const int amount : {5, 0, 2}) EXPECT_TRUE(succeeds(step(amount)));
  // "forward" is cut into two submissions.
  const std::map<std::string, int> expected = {
      {"vkResetFences", 7}, {"vkQueueSubmit", 2 * 4 + 3}, {"vkWaitForFences", 7}};
  EXPECT_EQ(driver.calls, expected);
}

TEST_F(Running, PoisonReachesScratchAndOutputsButNotWeights) {
  ASSERT_TRUE(succeeds(load()));
  ASSERT_TRUE(succeeds(vkc_test_poison(model)));
  ASSERT_TRUE(succeeds(forward(1)));
  const void* output = nullptr;
  ASSERT_TRUE(succeeds(vkc_method_map_output(method(nullptr), 0, &output)));
  EXPECT_TRUE(std::isnan(static_cast<const float*>(output)[4]));

  float values[8 * 3 * 4];
  size_t size = 0;
  ASSERT_TRUE(succeeds(vkc_test_read(model, /*image=*/true, 0, values, &size)));
  EXPECT_EQ(size, sizeof values);
  EXPECT_EQ(values[3], 3 * 4);
  EXPECT_TRUE(std::isnan(values[4]));
  ASSERT_TRUE(succeeds(vkc_test_read(model, /*image=*/false, 2, values, &size)));
  EXPECT_TRUE(std::isnan(values[0]));
}

TEST_F(Running, StateLastsUntilAReset) {
  ASSERT_TRUE(succeeds(load()));
  ASSERT_TRUE(succeeds(step(2)));
  ASSERT_TRUE(succeeds(forward(2)));
  ASSERT_TRUE(succeeds(step(3)));
  EXPECT_EQ(total[0], 12);
  EXPECT_EQ(total[7], 5);
  ASSERT_TRUE(succeeds(vkc_model_reset(model)));
  ASSERT_TRUE(succeeds(step(1)));
  EXPECT_EQ(total[0], 8);
  EXPECT_EQ(total[7], 1);
}

TEST_F(Running, BadInputsAreRefusedAndLeaveTheModelUsable) {
  ASSERT_TRUE(succeeds(load()));
  vkc_method* found = method(nullptr);
  float y[32] = {};
  EXPECT_TRUE(fails(vkc_method_run(found), kInvalid, "input 'x' has not been set"));
  EXPECT_TRUE(fails(vkc_method_get_output(found, 0, y, sizeof y), kInvalid, "has no value"));
  EXPECT_TRUE(fails(forward(9), kInvalid, "'x' has shape [9, 4], but the model takes [1 to 8, 4]"));
  EXPECT_TRUE(fails(forward(0), kInvalid, "'x' has shape [0, 4], but the model takes [1 to 8, 4]"));
  EXPECT_TRUE(fails(forward(2, -1), kInvalid, "x starts below zero"));
  EXPECT_TRUE(fails(vkc_method_get_output(found, 0, y, sizeof y), kInvalid, "has no value"));
  EXPECT_TRUE(fails(vkc_method_set_input(found, 0, VKC_DTYPE_INT32, y, 32), kInvalid,
                    "has type int32, but the model takes float32"));
  EXPECT_TRUE(
      fails(vkc_method_set_input(found, 0, VKC_DTYPE_FLOAT32, y, 28), kInvalid, "28 bytes"));
  EXPECT_TRUE(
      fails(vkc_method_set_input(found, 1, VKC_DTYPE_FLOAT32, y, 32), kInvalid, "no input 1"));
  EXPECT_TRUE(succeeds(forward(2)));
  EXPECT_TRUE(fails(vkc_method_get_output(found, 0, y, 31), kInvalid, "room for 31"));

  const int64_t larger[] = {3, 4};
  ASSERT_TRUE(succeeds(vkc_method_set_input_shape(found, 0, larger, 2)));
  EXPECT_TRUE(fails(vkc_method_run(found), kInvalid, "input 'x' has not been set"));

  EXPECT_TRUE(fails(step(8), kInvalid, "input 'amount' is 8, but the model takes 0 to 7"));
  EXPECT_TRUE(fails(step(6), kInvalid, "the amount passes 5"));
  EXPECT_TRUE(fails(step(int64_t{1} << 32), kInvalid, "does not fit 32 bits"));
  ASSERT_TRUE(succeeds(step(0)));
  EXPECT_EQ(total[0], 7);
  EXPECT_TRUE(fails(vkc_model_find_method(model, "decode", &found), kInvalid, "'step', 'width'"));
}

TEST_F(Running, SubmitAndWaitAreApart) {
  ASSERT_TRUE(succeeds(load()));
  vkc_method* found = method("step");
  void* input = nullptr;
  const void* output = nullptr;
  ASSERT_TRUE(succeeds(vkc_method_map_input(found, 0, &input)));
  ASSERT_TRUE(succeeds(vkc_method_map_output(found, 0, &output)));
  *static_cast<int32_t*>(input) = 4;
  EXPECT_TRUE(fails(vkc_method_wait(found, 0), kInvalid, "no run to wait for"));
  ASSERT_TRUE(succeeds(vkc_method_submit(found)));
  EXPECT_TRUE(fails(vkc_method_submit(found), kInvalid, "still running"));

  driver.inject = [](const std::string&) { return VK_TIMEOUT; };
  EXPECT_EQ(vkc_method_wait(found, 1000), VKC_ERROR_TIMEOUT);
  driver.inject = nullptr;
  ASSERT_TRUE(succeeds(vkc_method_wait(found, VKC_WAIT_FOREVER)));
  EXPECT_EQ(*static_cast<const int32_t*>(output), 11);
  // Destroying the model must wait for this one.
  ASSERT_TRUE(succeeds(vkc_method_submit(found)));
}

TEST_F(Running, PollingNeverSleeps) {
  options.poll = true;
  ASSERT_TRUE(succeeds(load()));
  driver.calls.clear();
  EXPECT_TRUE(succeeds(forward(4)));
  EXPECT_EQ(driver.calls.count("vkWaitForFences"), 0U);
}

TEST_F(Running, Vulkan11WithNonCoherentMemoryIsEnough) {
  driver.apiVersion = VK_API_VERSION_1_1;
  driver.nonCoherent = true;
  ASSERT_TRUE(succeeds(load()));
  EXPECT_TRUE(fails(forward(3, -1), kInvalid, "below zero"));
  EXPECT_TRUE(succeeds(forward(5)));
  EXPECT_TRUE(succeeds(forward(2, 100)));
  EXPECT_GT(width(), 1U);
}

TEST_F(Running, ADiscreteGpuCopiesItsLargeOutputs) {
  driver.editProperties = [](auto& gpu) { gpu.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU; };
  ASSERT_TRUE(succeeds(load(SampleBundle({0}))));
  // Two uploads, and the output of "width".
  EXPECT_EQ(driver.calls["vkCmdCopyBuffer"], 3);
  EXPECT_EQ(width(), 1U);
}

TEST_F(Running, LargeWeightsGoUpInPieces) {
  SampleBundle sample({0});
  std::vector<uint32_t> words(5 << 20);
  for (size_t i = 0; i < words.size(); ++i) words[i] = i * 2654435761U;
  const vkb::Blob blob = sample.add(words);
  *sample.program().buffers[2] = {{}, vkb::Lifetime::Constant, blob.size(), {{blob, 0}}};
  vkb::ImageT& image = *sample.program().images[2];
  image.width = 1280;
  image.height = 1024;
  image.data = std::make_unique<vkb::Blob>(blob);
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_LE(driver.largestMapping, 8U << 20);

  for (const bool isImage : {false, true}) {
    std::vector<uint32_t> uploaded(words.size());
    size_t size = 0;
    ASSERT_TRUE(succeeds(vkc_test_read(model, isImage, 2, uploaded.data(), &size)));
    EXPECT_TRUE(uploaded == words);
  }
}

}  // namespace
}  // namespace vkc::test
