#include "compiler/passes/helpers/arena.h"

#include <numeric>
#include <random>

#include "compiler/support/range_set.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

unsigned countWaves(llvm::ArrayRef<LiveBlock> blocks) {
  unsigned waves = 1;
  for (const LiveBlock& block : blocks) waves = std::max(waves, block.lastWave + 1);
  return waves;
}

/// The bytes in use in each wave, as a segment tree over the waves, so that placing a block looks
/// at O(log waves) sets however long it lives.
class Occupancy {
 public:
  explicit Occupancy(unsigned waves) : leaves_(llvm::PowerOf2Ceil(waves)), segments_(2 * leaves_) {}

  /// Takes the lowest offset at which the block fits.
  uint64_t place(const LiveBlock& block, uint64_t boundary) {
    llvm::SmallVector<Segment*> inside, across;
    split(block, 1, 0, leaves_ - 1, inside, across);
    llvm::SmallVector<const RangeSet*> taken;
    for (const Segment* segment : inside) taken.push_back(&segment->inSomeWave);
    for (const Segment* segment : across) taken.push_back(&segment->inEveryWave);

    uint64_t offset = 0;
    for (uint64_t tried = ~0ull; std::exchange(tried, offset) != offset;) {
      if (offset % boundary + block.size > boundary) offset = llvm::alignTo(offset, boundary);
      for (const RangeSet* set : taken) {
        offset = std::max(offset, set->endOfOverlap(offset, offset + block.size));
      }
    }

    const uint64_t end = offset + block.size;
    for (Segment* segment : inside) segment->inEveryWave.insert(offset, end);
    for (Segment* segment : llvm::concat<Segment*>(inside, across)) {
      segment->inSomeWave.insert(offset, end);
    }
    return offset;
  }

 private:
  /// Each set leaves out what the segments above it hold for all their waves.
  struct Segment {
    RangeSet inEveryWave;
    RangeSet inSomeWave;
  };

  /// Finds the largest segments inside the block's lifetime, and those across either end of it.
  void split(const LiveBlock& block, size_t index, unsigned first, unsigned last,
             llvm::SmallVectorImpl<Segment*>& inside, llvm::SmallVectorImpl<Segment*>& across) {
    if (last < block.firstWave || block.lastWave < first) return;
    if (block.firstWave <= first && last <= block.lastWave)
      return inside.push_back(&segments_[index]);
    across.push_back(&segments_[index]);
    const unsigned middle = (first + last) / 2;
    split(block, 2 * index, first, middle, inside, across);
    split(block, 2 * index + 1, middle + 1, last, inside, across);
  }

  size_t leaves_;
  std::vector<Segment> segments_;
};

/// The orders to try: the block with the greater key is placed first.
constexpr double (*kPriorities[])(const LiveBlock&) = {
    [](const LiveBlock& block) -> double { return block.size; },
    [](const LiveBlock& block) { return block.size * (block.lastWave - block.firstWave + 1.0); },
    [](const LiveBlock& block) -> double { return block.lastWave - block.firstWave; },
    [](const LiveBlock& block) { return -1.0 * block.firstWave; },
};

/// An order is retried, with the blocks that ended highest moved forward, until this many blocks
/// have been placed. So small graphs get a search, and large ones stay quick.
constexpr size_t kPlacementsPerOrder = 8192;

}  // namespace

uint64_t peakLiveBytes(llvm::ArrayRef<LiveBlock> blocks) {
  std::vector<uint64_t> live(countWaves(blocks) + 1);
  for (const LiveBlock& block : blocks) {
    live[block.firstWave] += block.size;
    live[block.lastWave + 1] -= block.size;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return *std::max_element(live.begin(), live.end());
}

std::vector<uint64_t> packArena(llvm::ArrayRef<LiveBlock> blocks, uint64_t boundary) {
  const uint64_t peak = peakLiveBytes(blocks);
  const uint64_t goodEnough = peak + peak / 100;
  std::vector<uint64_t> best, offsets(blocks.size());
  uint64_t bestSize = ~0ull;
  std::minstd_rand random;
  for (const auto priority : kPriorities) {
    std::vector<unsigned> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    llvm::stable_sort(
        order, [&](unsigned a, unsigned b) { return priority(blocks[a]) > priority(blocks[b]); });
    for (size_t placed = 0; placed < kPlacementsPerOrder; placed += blocks.size()) {
      Occupancy occupancy(countWaves(blocks));
      uint64_t size = 0;
      for (const unsigned i : order) {
        offsets[i] = occupancy.place(blocks[i], boundary);
        size = std::max(size, offsets[i] + blocks[i].size);
      }
      if (size < bestSize) {
        bestSize = size;
        best = offsets;
      }
      if (bestSize <= goodEnough) return best;
      std::stable_partition(order.begin() + random() % (order.size() / 4 + 1), order.end(),
                            [&](unsigned i) { return offsets[i] + blocks[i].size == size; });
    }
  }
  return best;
}

}  // namespace vkc
