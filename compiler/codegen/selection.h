// Chooses among the kernel families, and among their candidates.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/plans/access.h"
#include "compiler/support/error.h"
#include "compiler/target/target.h"

namespace vkc {

/// That of the family which `node` would have with this packing. Absent if it cannot be written.
std::optional<Access> accessOf(const Node& node, unsigned packedAxis);

/// All the ways of doing one of a node's dispatches.
struct Ranking {
  struct Entry {
    KernelChoice choice;
    double cost = 0;
  };

  /// What tuning knows the dispatch by.
  std::string key;
  /// The best of each family in order of preference, and then the rest of each.
  std::vector<Entry> entries;
};

/// One ranking for each dispatch. `node` must be computed, and have a layout.
std::vector<Ranking> rankKernels(const Node& node, const Target& target, const Variant& variant);

/// Takes the choices that `node` already has, or else those of the target's tuning, or else the
/// best. It fails if the node has one that is not a candidate.
Expected<KernelRecord> selectKernel(const Node& node, const Target& target, const Variant& variant);

/// Whether the kernel that `scatter` has keeps nothing of the tensor that it overwrites.
bool ignoresBase(const Node& scatter);

/// A summary for people, and a hash of everything that the kernel depends on.
std::string tuningKey(const Node& node, size_t dispatch);

}  // namespace vkc
