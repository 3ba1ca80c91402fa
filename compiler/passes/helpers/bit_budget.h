// Shares a number of bits among tensors.
#pragma once

#include <vector>

#include "compiler/passes/helpers/weighted_quantizer.h"

namespace vkc {

/// What a tensor would take, and what it would add to the loss.
struct Claim {
  ForEachWidth sizes{};
  ForEachWidth losses{};
};

/// The width of each tensor. All start at the least, and each further bit goes where it takes most
/// off the loss for its size, for as long as `spare` bits last.
std::vector<unsigned> shareBits(llvm::ArrayRef<Claim> claims, double spare);

}  // namespace vkc
