// A context on the test driver, with the sample bundle loaded onto it.
#pragma once

#include "tests/runtime/allocations.h"
#include "tests/runtime/assertions.h"
#include "tests/runtime/sample_bundle.h"
#include "tests/runtime/test_driver.h"

namespace vkc::test {

/// Runs "forward" on rows that hold `seed`, `seed` + 1 and so on, and checks the result.
inline vkc_status runForward(vkc_method* method, int64_t rows, float seed = 0) {
  std::vector<float> x(rows * 4);
  std::vector<float> expected(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = seed + static_cast<float>(i);
    expected[i] = x[i] * static_cast<float>(i % 4 + 1) + 10;
  }
  const int64_t shape[] = {rows, 4};
  const size_t bytes = x.size() * sizeof(float);
  std::vector<float> y(x.size());
  vkc_status status = vkc_method_set_input_shape(method, 0, shape, 2);
  if (status == VKC_OK)
    status = vkc_method_set_input(method, 0, VKC_DTYPE_FLOAT32, x.data(), bytes);
  if (status == VKC_OK) status = vkc_method_run(method);
  if (status == VKC_OK) status = vkc_method_get_output(method, 0, y.data(), bytes);
  if (status == VKC_OK) {
    EXPECT_EQ(vkc_method_output(method, 0)->shape[0], rows);
    EXPECT_EQ(y, expected);
  }
  return status;
}

class GpuTest : public testing::Test {
 protected:
  ~GpuTest() override {
    closeAll();
    EXPECT_EQ(liveAllocations(), 0U);
  }

  vkc_status openContext() {
    const vkc_vulkan_device device = {sizeof device, TestDriver::entryPoint()};
    vkc_context_options contextOptions = vkc_context_options_default();
    contextOptions.log = [](void* self, vkc_log_level level, const char* message) {
      if (level == VKC_LOG_WARNING) static_cast<GpuTest*>(self)->warnings += message;
    };
    contextOptions.log_user_data = this;
    return vkc_context_create_vulkan(&device, &contextOptions, &context);
  }

  /// Replaces `model`, and opens the context if that is still to do.
  vkc_status load(const SampleBundle& sample = SampleBundle()) {
    vkc_model_destroy(std::exchange(model, nullptr));
    vkc_bundle_close(std::exchange(bundle, nullptr));
    file = sample.serialize();
    vkc_status status = context ? VKC_OK : openContext();
    if (status == VKC_OK) status = vkc_bundle_open_memory(file.data(), file.size(), &bundle);
    return status == VKC_OK ? vkc_model_load(context, bundle, &options, &model) : status;
  }

  /// The model goes last, which it may.
  void closeAll() {
    vkc_context_destroy(std::exchange(context, nullptr));
    vkc_bundle_close(std::exchange(bundle, nullptr));
    vkc_model_destroy(std::exchange(model, nullptr));
  }

  vkc_method* method(const char* name) const {
    vkc_method* found = nullptr;
    EXPECT_TRUE(succeeds(vkc_model_find_method(model, name, &found)));
    return found;
  }

  vkc_status forward(int64_t rows, float seed = 0) const {
    return runForward(method(nullptr), rows, seed);
  }

  /// Leaves the state in `total`.
  vkc_status step(int64_t amount) {
    vkc_method* found = method("step");
    vkc_status status = vkc_method_set_input(found, 0, VKC_DTYPE_INT64, &amount, sizeof amount);
    if (status == VKC_OK) status = vkc_method_run(found);
    return status == VKC_OK ? vkc_method_get_output(found, 0, total, sizeof total) : status;
  }

  /// What "width" gives in every element.
  uint32_t width() const {
    std::vector<float> widths(kWidthElements);
    EXPECT_TRUE(succeeds(vkc_method_run(method("width"))));
    EXPECT_TRUE(
        succeeds(vkc_method_get_output(method("width"), 0, widths.data(), 4 * widths.size())));
    EXPECT_EQ(widths, std::vector<float>(kWidthElements, widths[0]));
    return static_cast<uint32_t>(widths[0]);
  }

  std::string program() const { return vkc_model_program_name(model); }

  TestDriver driver;
  vkc_model_options options = vkc_model_options_default();
  std::string file;
  std::string warnings;
  int32_t total[8] = {};
  vkc_context* context = nullptr;
  vkc_bundle* bundle = nullptr;
  vkc_model* model = nullptr;
};

}  // namespace vkc::test
