// Offsets for blocks of memory, such that two that are live in the same wave do not overlap.
#pragma once

#include <cstdint>
#include <vector>

#include "llvm/ADT/ArrayRef.h"

namespace vkc {

/// The largest alignment that a device may ask of a bound range.
constexpr uint64_t kBindingAlignment = 256;

struct LiveBlock {
  uint64_t size = 0;
  /// Inclusive.
  unsigned firstWave = 0;
  unsigned lastWave = 0;
};

/// The most bytes that are live in any wave, which no arena can be smaller than.
uint64_t peakLiveBytes(llvm::ArrayRef<LiveBlock> blocks);

/// An offset for each block. None crosses a multiple of `boundary`, which no size may exceed.
std::vector<uint64_t> packArena(llvm::ArrayRef<LiveBlock> blocks, uint64_t boundary);

}  // namespace vkc
