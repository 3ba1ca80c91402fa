// What one node costs along each axis on which it might be packed.
#pragma once

#include <array>
#include <vector>

#include "compiler/ir/core/node.h"
#include "compiler/target/target.h"

namespace vkc {

/// Gathering a vector's lanes takes this many accesses in place of one.
constexpr float kGather = 4;

/// What a kernel fetches from one of its inputs.
struct Traffic {
  float elements = 0;
  /// For each axis, how many of them come as whole vectors if the input is packed along it.
  std::array<float, kMaxRank> inVectors = {};
};

/// All that the cost model needs to know of a node, which is the same for each of one signature.
struct LayoutProfile {
  struct Packing {
    /// The kernel's work, its reads of constants included; infinite if it cannot write this.
    float work = 0;
    float bytes = 0;
    bool fitsBinding = false;
    bool fitsImage = false;
    /// For each of the signature's inputs.
    std::vector<Traffic> traffic;
  };

  /// For each packed axis.
  std::vector<Packing> packings;
  float elementBytes = 0;
  /// Some packing that the kernel can write does. If none does, plan_memory refuses the tensor.
  bool canFitBinding = false;
  bool denseRowsAreAligned = false;
  /// It would read a copy of an input in halves, and so save converting each element many times.
  bool multipliesHalves = false;
};

/// `inputs` are those of the node's Signature.
LayoutProfile makeProfile(const Node& node, ArrayRef<Node*> inputs, const Target& target);

}  // namespace vkc
