// tag_memory_meta's solver against exhaustive search, and the count of its work.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "compiler/passes/helpers/layout_model.h"
#include "tests/support/graph_families.h"
#include "tests/support/random.h"
#include "tests/support/random_graph.h"

namespace vkc {
namespace {

constexpr unsigned kWidth = LayoutProblem::kWidth;

double costOf(const LayoutProblem& problem, const LayoutSolution& solution) {
  double total = 0;
  std::vector<unsigned> made;
  for (size_t i = 0; i < problem.values.size(); ++i) {
    total += problem.values[i].choiceCosts[solution.choices[i]];
    made.push_back(1U << problem.values[i].formOfChoice[solution.choices[i]]);
  }
  for (size_t i = 0; i < problem.uses.size(); ++i) {
    const LayoutProblem::Use& use = problem.uses[i];
    unsigned form = solution.forms[i];
    if ((made[use.source] >> form & 1) == 0) total += problem.values[use.source].copyCosts[form];
    made[use.source] |= 1U << form;
    total += problem.costsOf(use)[solution.choices[use.user]][form];
  }
  return total;
}

/// Tries every choice for every value, and every set of copies. It goes from the last value to the
/// first, so users must have larger numbers than their sources.
class ExhaustiveSearch {
 public:
  explicit ExhaustiveSearch(const LayoutProblem& problem)
      : problem_(problem), choices_(problem.values.size()) {}

  double leastCost() { return leastCostBefore(problem_.values.size()); }

 private:
  double leastCostBefore(size_t end) {
    if (end == 0) return 0;
    const size_t id = end - 1;
    double least = INFINITY;
    for (choices_[id] = 0; choices_[id] < kWidth; ++choices_[id]) {
      double cost = problem_.values[id].choiceCosts[choices_[id]];
      if (std::isinf(cost)) continue;
      double reading = INFINITY;
      for (unsigned copies = 0; copies < 1U << kWidth; ++copies) {
        reading = std::min(reading, costWithCopies(id, copies));
      }
      least = std::min(least, cost + reading + leastCostBefore(id));
    }
    return least;
  }

  double costWithCopies(size_t id, unsigned copies) const {
    const LayoutProblem::Value& value = problem_.values[id];
    double cost = 0;
    for (unsigned form = 0; form < kWidth; ++form) {
      if ((copies >> form & 1) != 0) cost += value.copyCosts[form];
    }
    for (const LayoutProblem::Use& use : problem_.uses) {
      if (use.source != id) continue;
      const LayoutProblem::Costs& costs = problem_.costsOf(use)[choices_[use.user]];
      float read = costs[value.formOfChoice[choices_[id]]];
      for (unsigned form = 0; form < kWidth; ++form) {
        if ((copies >> form & 1) != 0) read = std::min(read, costs[form]);
      }
      cost += read;
    }
    return cost;
  }

  const LayoutProblem& problem_;
  std::vector<unsigned> choices_;
};

enum class Topology : uint8_t { Chain, Tree, Cycles };

/// Costs are whole numbers, so that sums are exact, and a read that suits is free, so that nothing
/// hides a bad answer.
LayoutProblem randomProblem(uint32_t seed, Topology topology) {
  Random random(seed);
  auto cost = [&](int64_t most) { return static_cast<float>(random.between(1, most)); };
  LayoutProblem problem;
  problem.values.resize(random.between(4, 7));
  for (LayoutProblem::Value& value : problem.values) {
    for (unsigned i = 0; i < kWidth; ++i) {
      if (i == 0 || !random.oneIn(5)) value.choiceCosts[i] = cost(40);
      if (!random.oneIn(5)) value.copyCosts[i] = cost(60);
    }
    if (random.oneIn(6)) value.formOfChoice.fill(0);
  }
  auto connect = [&](uint32_t source, uint32_t user) {
    LayoutProblem::Use use{source, user, static_cast<uint32_t>(problem.tables.size())};
    LayoutProblem::Table& costs = problem.tables.emplace_back();
    std::vector<unsigned> suited = {0, 1, 2, 3};
    if (random.oneIn(3)) random.shuffle(suited);
    if (random.oneIn(4)) suited.assign(kWidth, random.below(kWidth));
    float penalty = cost(100);
    for (unsigned choice = 0; choice < kWidth; ++choice) {
      costs[choice].fill(penalty);
      costs[choice][suited[choice]] = 0;
    }
    problem.uses.push_back(use);
  };
  // Numbering the values at random makes trees with joins as well as forks.
  std::vector<uint32_t> order;
  for (uint32_t i = 0; i < problem.values.size(); ++i) order.push_back(i);
  if (topology == Topology::Tree) random.shuffle(order);
  for (uint32_t i = 1; i < order.size(); ++i) {
    uint32_t first = order[topology == Topology::Chain ? i - 1 : random.below(i)];
    connect(std::min(first, order[i]), std::max(first, order[i]));
    if (topology != Topology::Cycles) continue;
    if (uint32_t second = random.below(i); second != first) connect(second, i);
  }
  return problem;
}

/// The model numbers users before their sources.
LayoutProblem reversed(LayoutProblem problem) {
  std::reverse(problem.values.begin(), problem.values.end());
  for (LayoutProblem::Use& use : problem.uses) {
    use.source = problem.values.size() - 1 - use.source;
    use.user = problem.values.size() - 1 - use.user;
  }
  return problem;
}

/// The solver's cost over the least there is, less one.
double excessOf(const LayoutProblem& problem) {
  return costOf(problem, solveLayouts(problem)) / ExhaustiveSearch(problem).leastCost() - 1;
}

void expectNearTheOptimum(const std::vector<double>& excesses) {
  double total = 0;
  for (double excess : excesses) {
    ASSERT_GE(excess, -1e-9);
    total += excess;
  }
  double mean = total / static_cast<double>(excesses.size());
  std::printf("mean excess %.3f%%, worst %.1f%%\n", 100 * mean,
              100 * *std::max_element(excesses.begin(), excesses.end()));
  EXPECT_LT(mean, 0.03);
}

TEST(LayoutSolver, IsOptimalOnChainsAndTrees) {
  for (Topology topology : {Topology::Chain, Topology::Tree}) {
    for (uint32_t seed = 0; seed < 1000; ++seed) {
      ASSERT_EQ(excessOf(randomProblem(seed, topology)), 0) << "seed " << seed;
    }
  }
}

TEST(LayoutSolver, IsNearTheOptimumOnRandomCostsWithCycles) {
  std::vector<double> excesses;
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    excesses.push_back(excessOf(randomProblem(seed, Topology::Cycles)));
  }
  expectNearTheOptimum(excesses);
}

TEST(LayoutSolver, IsNearTheOptimumOnRandomGraphs) {
  PassOptions options;
  // Makes a dispatch free, so that conversions of these small tensors can pay.
  options.target.preferences.busyInvocations = 0;
  std::vector<double> excesses;
  for (uint32_t seed = 0; excesses.size() < 1000; ++seed) {
    Module module = randomGraph(seed, 6, /*dynamic=*/false);
    LayoutProblem problem = reversed(modelLayouts(module, options).problem);
    auto isForward = [](const LayoutProblem::Use& use) { return use.source < use.user; };
    if (std::all_of(problem.uses.begin(), problem.uses.end(), isForward)) {
      excesses.push_back(excessOf(problem));
    }
  }
  expectNearTheOptimum(excesses);
}

TEST(LayoutSolver, VisitsEachEdgeABoundedNumberOfTimes) {
  for (auto [family, name] : kFamilies) {
    Module module = graphOf(family, family == Family::Chain ? 100000 : 10003);
    LayoutProblem problem = modelLayouts(module, {}).problem;
    uint64_t visits = solveLayouts(problem).edgeVisits;
    EXPECT_GE(problem.uses.size(), 10000) << name;
    EXPECT_GE(visits, problem.uses.size()) << name;
    EXPECT_LE(visits, 14 * problem.uses.size()) << name;
  }
}

}  // namespace
}  // namespace vkc
