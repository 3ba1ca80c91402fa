// A load reports its progress, and the app can stop it at each report.
#include <algorithm>
#include <fstream>
#include <thread>

#include "tests/runtime/gpu_fixture.h"

namespace vkc::test {
namespace {

class Progress : public GpuTest {
 protected:
  Progress() {
    options.pipeline_cache_path = cache.text.c_str();
    options.progress_user_data = this;
    options.progress = [](void* data, float fraction) {
      auto& self = *static_cast<Progress*>(data);
      EXPECT_EQ(std::this_thread::get_id(), self.thread);
      self.fractions.push_back(fraction);
      return self.fractions.size() != self.cancelAt;
    };
    sample.expectStep();
  }

  void expectFractionsRiseToOne() const {
    EXPECT_TRUE(std::is_sorted(fractions.begin(), fractions.end()));
    EXPECT_GE(fractions.front(), 0);
    EXPECT_EQ(fractions.back(), 1);
  }

  const std::thread::id thread = std::this_thread::get_id();
  SampleBundle sample{{0, 0}};
  TemporaryPath cache;
  std::vector<float> fractions;
  size_t cancelAt = 0;
};

TEST_F(Progress, RisesWithEachPieceOfTheWeights) {
  const vkb::Blob blob = sample.add(std::vector<uint32_t>(5 << 20));
  *sample.program().buffers[2] = {{}, vkb::Lifetime::Constant, blob.size(), {{blob, 0}}};
  ASSERT_TRUE(succeeds(load(sample)));
  expectFractionsRiseToOne();
  EXPECT_NEAR(fractions[0], 0.3 * 8 / 20, 0.01);
  EXPECT_NEAR(fractions[1], 0.3 * 16 / 20, 0.01);
}

TEST_F(Progress, DoesNotFallWhenAProgramGivesWay) {
  int samplers = 0;
  driver.inject = [&](const std::string& name) {
    return name == "vkCreateSampler" && ++samplers == 1 ? VK_ERROR_UNKNOWN : VK_SUCCESS;
  };
  ASSERT_TRUE(succeeds(load(sample)));
  driver.inject = nullptr;
  EXPECT_EQ(samplers, 2);
  expectFractionsRiseToOne();
}

TEST_F(Progress, ACancelledLoadLeavesNothingAndKeepsThePipelineCache) {
  ASSERT_TRUE(succeeds(load(sample)));
  for (cancelAt = 1;; ++cancelAt) {
    fractions.clear();
    const vkc_status status = load(sample);
    if (fractions.size() < cancelAt) break;
    EXPECT_TRUE(fails(status, VKC_ERROR_CANCELLED, "the load was cancelled"));
    EXPECT_EQ(fractions.size(), cancelAt);
    constexpr int kInstanceAndDevice = 2;
    EXPECT_EQ(driver.liveObjects, kInstanceAndDevice);
    EXPECT_TRUE(std::ifstream(cache.text).good());
  }
  EXPECT_GT(cancelAt, 4U);
  EXPECT_EQ(warnings, "");
  EXPECT_TRUE(succeeds(forward(2)));
}

}  // namespace
}  // namespace vkc::test
