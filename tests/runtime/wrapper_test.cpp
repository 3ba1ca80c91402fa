#include <gtest/gtest.h>

#include "tests/runtime/sample_bundle.h"
#include "vkc/runtime.hpp"

namespace vkc::runtime {
namespace {

TEST(Wrapper, RunsAModelThatOutlivesItsOtherHandles) {
  const std::string file = test::SampleBundle().serialize();
  Model moved;
  {
    Context context;
    Bundle bundle;
    Model model;
    EXPECT_EQ(model.load(context, bundle).code(), VKC_ERROR_INVALID_ARGUMENT);
    ASSERT_TRUE(context.create());
    ASSERT_TRUE(bundle.openMemory(file.data(), file.size()));
    ASSERT_TRUE(bundle.checkSupport(context));
    ASSERT_TRUE(model.load(context, bundle));
    moved = std::move(model);
  }
  Method forward;
  ASSERT_TRUE(moved.findMethod(nullptr, forward));
  const double x[] = {1, 1, 2, 2};
  ASSERT_TRUE(forward.setInputShape(0, {1, 4}));
  ASSERT_TRUE(forward.setInput(0, x, 4));
  ASSERT_TRUE(forward.run());
  std::vector<float> y;
  ASSERT_TRUE(forward.getOutput(0, y));
  EXPECT_EQ(y, (std::vector<float>{11, 12, 16, 18}));
  std::vector<int32_t> integers;
  EXPECT_EQ(forward.getOutput(0, integers).message(), "output 'y' has type float32");
}

}  // namespace
}  // namespace vkc::runtime
