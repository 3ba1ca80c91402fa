#include "compiler/passes/helpers/arena.h"

#include <random>

#include "gtest/gtest.h"

namespace vkc {
namespace {

/// The arena's size, after checking every pair of blocks.
uint64_t packAndCheck(const std::vector<LiveBlock>& blocks, uint64_t boundary) {
  const std::vector<uint64_t> offsets = packArena(blocks, boundary);
  uint64_t size = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const uint64_t end = offsets[i] + blocks[i].size;
    size = std::max(size, end);
    EXPECT_EQ(offsets[i] / boundary, (end - 1) / boundary);
    for (size_t j = 0; j < i; ++j) {
      const bool together =
          blocks[i].firstWave <= blocks[j].lastWave && blocks[j].firstWave <= blocks[i].lastWave;
      EXPECT_FALSE(together && offsets[j] < end && offsets[i] < offsets[j] + blocks[j].size);
    }
  }
  return size;
}

/// A chain with skip connections, most of them short.
std::vector<LiveBlock> randomBlocks(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<LiveBlock> blocks;
  for (unsigned wave = 0; wave < 60; ++wave) {
    const unsigned skip = random() % 4 == 0 ? random() % 12 : 0;
    blocks.push_back({kBindingAlignment * (1 + random() % 100), wave, wave + 1 + skip});
  }
  return blocks;
}

TEST(Arena, IsWithinATenthOfThePeak) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const std::vector<LiveBlock> blocks = randomBlocks(seed);
    const uint64_t size = packAndCheck(blocks, 1 << 30);
    EXPECT_GE(size, peakLiveBytes(blocks));
    EXPECT_LE(size, peakLiveBytes(blocks) * 11 / 10) << "seed " << seed;
  }
}

TEST(Arena, NoBlockCrossesABoundary) {
  for (unsigned seed = 0; seed < 20; ++seed)
    packAndCheck(randomBlocks(seed), 128 * kBindingAlignment);
}

}  // namespace
}  // namespace vkc
