// Which tensors are computed in bands, and how thick those are.
//
// A large tensor is stored only if it has to be. Otherwise each band of the tensor that it leads to
// computes just the part that it needs, with the margin that windows add.
#pragma once

#include <vector>

#include "compiler/passes/helpers/boxes.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {

/// A tensor that is stored, with the large ones that exist only as parts of its bands.
struct Chain {
  /// In order. The last is the one that is stored.
  std::vector<Node*> nodes;
  /// Its bands have `thickness` elements along `axis`. With a thickness of 0 there is just one.
  unsigned axis = 0;
  int64_t thickness = 0;

  Node& end() const { return *nodes.back(); }
  std::vector<Box> bands() const;
  /// What a band needs of each of `nodes`, and of the tensors that they read.
  llvm::DenseMap<const Node*, Box> boxesFor(const Box& band) const;
};

/// The chains that have work to split or that read what was split, in the order of their ends.
std::vector<Chain> planBands(Function& function, const PassOptions& options);

/// The bytes above which a tensor is large.
uint64_t largeBytesOf(const PassOptions& options);

}  // namespace vkc
