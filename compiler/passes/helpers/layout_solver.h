// The optimisation behind tag_memory_meta, with no knowledge of the IR.
//
// Each value is computed by one of a few choices, which leaves it in one of a few forms. It may
// then be copied to other forms, once for all its users, and each use reads the form that suits it
// best.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

namespace vkc {

struct LayoutProblem {
  /// The most choices, and the most forms, that one value has.
  static constexpr unsigned kWidth = 4;
  static constexpr float kNever = std::numeric_limits<float>::infinity();
  using Costs = std::array<float, kWidth>;

  struct Value {
    /// At least one is finite.
    Costs choiceCosts = {kNever, kNever, kNever, kNever};
    std::array<uint8_t, kWidth> formOfChoice = {0, 1, 2, 3};
    /// For each form, the cost of making a copy in it.
    Costs copyCosts = {kNever, kNever, kNever, kNever};
  };

  struct Use {
    /// Two different values.
    uint32_t source = 0;
    uint32_t user = 0;
    /// Its place in `tables`, which uses that are alike share.
    uint32_t table = 0;
  };

  /// What a use costs: by the user's choice, then by the form that it reads. All are finite.
  using Table = std::array<Costs, kWidth>;

  const Table& costsOf(const Use& use) const { return tables[use.table]; }

  std::vector<Value> values;
  std::vector<Use> uses;
  std::vector<Table> tables;
};

struct LayoutSolution {
  /// For each value.
  std::vector<uint8_t> choices;
  /// For each use, the form that it reads. A copy is needed for each that is not the value's own.
  std::vector<uint8_t> forms;
  /// How often a use was looked at.
  uint64_t edgeVisits = 0;
};

/// Makes the total cost small, in time linear in values and uses. It is the least possible if the
/// uses, whatever their directions, form no cycle.
LayoutSolution solveLayouts(const LayoutProblem& problem);

}  // namespace vkc
