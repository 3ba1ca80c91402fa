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

  /// The driver lists images as they were created, and the sample's one image of state comes last.
  const TestDriver::BoundImage& bound(size_t index) const {
    constexpr size_t kState = 2;
    return driver.images.at(index == kState ? driver.images.size() - 1 : index - (index > kState));
  }

  bool shareMemory(size_t a, size_t b) const {
    const TestDriver::BoundImage& one = bound(a);
    const TestDriver::BoundImage& other = bound(b);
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
  EXPECT_EQ(bound(low).begin, bound(large).begin);
  EXPECT_GE(bound(high).begin, bound(low).end);
  EXPECT_LE(bound(high).end, bound(large).end);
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
  EXPECT_EQ(bound(across).memory, bound(low).memory);
  EXPECT_EQ(bound(high).memory, bound(low).memory);
  EXPECT_NE(bound(beyond).memory, bound(low).memory);
}

}  // namespace
}  // namespace vkc::test
