// Scratch images are planned by their texels, and must be placed by what the device needs for them.
#include <random>

#include "tests/runtime/gpu_fixture.h"

namespace vkc::test {
namespace {

class ImageArena : public GpuTest {
 protected:
  static constexpr int64_t kRowBytes = 256;

  /// Returns the image's index.
  size_t addImage(int64_t firstRow, uint32_t rows) {
    auto& images = sample.program().images;
    vkb::ImageT& image = *images.emplace_back(std::make_unique<vkb::ImageT>());
    image.lifetime = vkb::Lifetime::Scratch;
    image.width = kRowBytes / 16;
    image.height = rows;
    image.arena_offset = firstRow * kRowBytes;
    return images.size() - 1;
  }

  bool overlapInPlan(size_t a, size_t b) {
    const auto startsBeforeEndOf = [&](size_t first, size_t second) {
      const vkb::ImageT& one = *sample.program().images[first];
      const vkb::ImageT& other = *sample.program().images[second];
      return one.arena_offset >= 0 && other.arena_offset >= 0 &&
             one.arena_offset < other.arena_offset + int64_t{16} * other.width * other.height;
    };
    return startsBeforeEndOf(a, b) && startsBeforeEndOf(b, a);
  }

  bool shareMemory(size_t a, size_t b) const {
    const TestDriver::BoundImage& one = driver.images.at(a);
    const TestDriver::BoundImage& other = driver.images.at(b);
    return one.memory == other.memory && one.begin < other.end && other.begin < one.end;
  }

  SampleBundle sample{{0}};
};

TEST_F(ImageArena, KeepsApartWhatThePlanDoesHoweverTheDevicePads) {
  // Neither grows in step with the texels.
  driver.editImageNeeds = [](VkMemoryRequirements& needs) {
    needs.alignment <<= needs.size / 1024 % 5;
    needs.size += needs.size / 1024 % 3 * 5000;
  };
  std::mt19937 random(1);
  for (int i = 0; i < 80; ++i) addImage(static_cast<int64_t>(random() % 200), 1 + random() % 60);
  ASSERT_TRUE(succeeds(load(sample)));
  for (size_t a = 0; a < sample.program().images.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      EXPECT_TRUE(overlapInPlan(a, b) || !shareMemory(a, b)) << a << " and " << b;
    }
  }
  EXPECT_TRUE(succeeds(forward(3)));
}

TEST_F(ImageArena, PutsSmallImagesInTheMemoryOfALargeOne) {
  const size_t large = addImage(100, 256);
  const size_t low = addImage(100, 64);
  const size_t high = addImage(164, 64);
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_EQ(driver.images[low].begin, driver.images[large].begin);
  EXPECT_GE(driver.images[high].begin, driver.images[low].end);
  EXPECT_LE(driver.images[high].end, driver.images[large].end);
  EXPECT_TRUE(shareMemory(large, low) && shareMemory(large, high));
}

TEST_F(ImageArena, StartsAnotherAllocationOnlyWhereNoImageCrosses) {
  driver.editImageNeeds = [](VkMemoryRequirements& needs) {
    if (needs.size >= 64 * kRowBytes) needs.size = 150 << 20;
  };
  const size_t low = addImage(100, 64);
  const size_t across = addImage(132, 64);
  const size_t high = addImage(164, 64);
  const size_t beyond = addImage(228, 64);
  ASSERT_TRUE(succeeds(load(sample)));
  EXPECT_EQ(driver.images[across].memory, driver.images[low].memory);
  EXPECT_EQ(driver.images[high].memory, driver.images[low].memory);
  EXPECT_NE(driver.images[beyond].memory, driver.images[low].memory);
}

}  // namespace
}  // namespace vkc::test
