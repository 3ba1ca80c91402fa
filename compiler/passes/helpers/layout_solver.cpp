// Min-sum message passing, in a fixed number of sweeps over a breadth-first order.
//
// The choices are the variables. Each value also has a factor, which joins its own choice to those
// of all its users: the cost of its copies and of their reads. The factor ranges over the sets of
// forms that may exist, and keeps one running sum for each set, so that one user's message enters
// or leaves it in constant time however many users there are.
//
// On a tree, one sweep inward makes every message exact, and deciding outward then gives the
// optimum. Elsewhere more sweeps carry costs around the cycles. Deciding again once all is decided
// can only lower the cost.
#include "compiler/passes/helpers/layout_solver.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace vkc {
namespace {

constexpr unsigned kWidth = LayoutProblem::kWidth;
constexpr double kNever = LayoutProblem::kNever;
using Message = std::array<double, kWidth>;

/// The sets of forms are numbered with the single forms first, so that {form} is set `form`.
constexpr unsigned kSetCount = 15;
/// Each of the others is the union of two that come before it, and that have no form in common.
/// Loops over this are unrolled, so that the costs of the sets stay in registers.
constexpr std::array<std::array<uint8_t, 2>, kSetCount> kParts = {{{0, 0},
                                                                   {1, 1},
                                                                   {2, 2},
                                                                   {3, 3},
                                                                   {0, 1},
                                                                   {0, 2},
                                                                   {1, 2},
                                                                   {0, 3},
                                                                   {1, 3},
                                                                   {2, 3},
                                                                   {4, 2},
                                                                   {4, 3},
                                                                   {5, 3},
                                                                   {6, 3},
                                                                   {10, 3}}};
using SetCosts = std::array<double, kSetCount>;

/// For each set, the cost of its cheapest form.
SetCosts leastInEachSet(const Message& costs) {
  SetCosts least = {costs[0], costs[1], costs[2], costs[3]};
#pragma GCC unroll kSetCount
  for (unsigned set = kWidth; set < kSetCount; ++set) {
    least[set] = std::min(least[kParts[set][0]], least[kParts[set][1]]);
  }
  return least;
}

/// For each form, the cost of the cheapest set that has it.
Message leastWithEachForm(SetCosts costs) {
#pragma GCC unroll kSetCount
  for (unsigned set = kSetCount - 1; set >= kWidth; --set) {
    for (unsigned part : kParts[set]) costs[part] = std::min(costs[part], costs[set]);
  }
  return {costs[0], costs[1], costs[2], costs[3]};
}

/// The cheapest of the forms in a set.
unsigned bestIn(unsigned set, const LayoutProblem::Costs& costs) {
  if (set < kWidth) return set;
  const unsigned first = bestIn(kParts[set][0], costs);
  const unsigned second = kParts[set][1];
  return costs[second] < costs[first] ? second : first;
}

/// For each set, the cost of copies in all its forms.
SetCosts copiesOf(const LayoutProblem::Costs& costs) {
  SetCosts sums = {costs[0], costs[1], costs[2], costs[3]};
#pragma GCC unroll kSetCount
  for (unsigned set = kWidth; set < kSetCount; ++set) {
    sums[set] = sums[kParts[set][0]] + sums[kParts[set][1]];
  }
  return sums;
}

unsigned leastOf(const Message& message) {
  return std::min_element(message.begin(), message.end()) - message.begin();
}

/// Only differences matter, and they would be lost beside a growing total.
void normalise(Message& message) {
  double least = std::min(std::min(message[0], message[1]), std::min(message[2], message[3]));
  for (double& cost : message) cost -= least;
}

/// For each value, the numbers of the uses at one of whose ends it is.
class UseLists {
 public:
  UseLists(const LayoutProblem& problem, uint32_t LayoutProblem::Use::*end)
      : starts_(problem.values.size() + 1), uses_(problem.uses.size()) {
    for (const LayoutProblem::Use& use : problem.uses) ++starts_[use.*end];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (uint32_t use = uses_.size(); use-- > 0;) uses_[--starts_[problem.uses[use].*end]] = use;
  }

  std::span<const uint32_t> operator[](uint32_t value) const {
    return {uses_.data() + starts_[value], uses_.data() + starts_[value + 1]};
  }

 private:
  std::vector<uint32_t> starts_;
  std::vector<uint32_t> uses_;
};

class Solver {
 public:
  explicit Solver(const LayoutProblem& problem)
      : problem_(problem),
        reads_(problem, &LayoutProblem::Use::user),
        readers_(problem, &LayoutProblem::Use::source),
        fromUsers_(problem.uses.size()) {
    solution_.choices.resize(problem.values.size());
    solution_.forms.resize(problem.uses.size());
    firstEntry_.reserve(problem.values.size() + 1);
    firstEntry_.push_back(0);
    for (uint32_t value = 0; value < problem.values.size(); ++value) {
      firstEntry_.push_back(firstEntry_.back() + (copyMayPay(value) ? kSetCount : kWidth));
    }
    entries_.resize(firstEntry_.back());
    for (uint32_t value = 0; value < problem.values.size(); ++value) {
      tellOwnFactor(value, choiceCosts(value));
    }
  }

  LayoutSolution solve() {
    bool isForest = orderBreadthFirst();
    if (!isForest) {
      sweepInward(false);
      sweepOutward(false);
    }
    sweepInward(false);
    sweepOutward(true);
    if (!isForest) sweepInward(true);
    for (uint32_t value = 0; value < problem_.values.size(); ++value) chooseForms(value);
    return std::move(solution_);
  }

 private:
  /// What a value's factor knows of one set of forms.
  struct Entry {
    /// The least cost of having them: a choice, and the copies.
    double making = 0;
    /// The sum of the users' messages.
    double reading = 0;
  };

  std::span<Entry> factorOf(uint32_t value) {
    return {entries_.data() + firstEntry_[value], entries_.data() + firstEntry_[value + 1]};
  }

  Message choiceCosts(uint32_t value) const {
    const LayoutProblem::Costs& costs = problem_.values[value].choiceCosts;
    return {costs[0], costs[1], costs[2], costs[3]};
  }

  /// Mostly it cannot, and the factor then needs only the sets of one form.
  bool copyMayPay(uint32_t value) {
    double mostSaved = 0;
    for (uint32_t use : readers_[value]) {
      ++solution_.edgeVisits;
      float spread = 0;
      for (const LayoutProblem::Costs& costs : problem_.costsOf(problem_.uses[use])) {
        float least = std::min(std::min(costs[0], costs[1]), std::min(costs[2], costs[3]));
        float most = std::max(std::max(costs[0], costs[1]), std::max(costs[2], costs[3]));
        spread = std::max(spread, most - least);
      }
      mostSaved += spread;
    }
    const LayoutProblem::Costs& copyCosts = problem_.values[value].copyCosts;
    return *std::min_element(copyCosts.begin(), copyCosts.end()) < mostSaved;
  }

  /// Returns whether the uses form no cycle.
  bool orderBreadthFirst() {
    std::vector<bool> seen(problem_.values.size());
    order_.reserve(seen.size());
    auto reach = [&](uint32_t value) {
      if (!seen[value]) order_.push_back(value);
      seen[value] = true;
    };
    size_t components = 0;
    for (uint32_t root = 0; root < seen.size(); ++root) {
      if (seen[root]) continue;
      ++components;
      size_t next = order_.size();
      for (reach(root); next < order_.size(); ++next) {
        uint32_t value = order_[next];
        for (uint32_t use : reads_[value]) reach(problem_.uses[use].source);
        for (uint32_t use : readers_[value]) reach(problem_.uses[use].user);
        solution_.edgeVisits += reads_[value].size() + readers_[value].size();
      }
    }
    return problem_.uses.size() + components == seen.size();
  }

  void sweepInward(bool decide) {
    std::for_each(order_.rbegin(), order_.rend(), [&](uint32_t value) { visit(value, decide); });
  }
  void sweepOutward(bool decide) {
    for (uint32_t value : order_) visit(value, decide);
  }

  /// For each choice of the value, the least cost of its copies and of all its users.
  Message askOwnFactor(uint32_t id) {
    const LayoutProblem::Value& value = problem_.values[id];
    const std::span<Entry> factor = factorOf(id);
    Message byForm = {factor[0].reading, factor[1].reading, factor[2].reading, factor[3].reading};
    if (factor.size() == kSetCount) {
      const SetCosts copies = copiesOf(value.copyCosts);
      // For each set, the least cost of all but making that set's own forms.
      SetCosts beyond;
      for (unsigned set = 0; set < kSetCount; ++set) beyond[set] = factor[set].reading;
#pragma GCC unroll kSetCount
      for (unsigned set = kSetCount - 1; set >= kWidth; --set) {
        auto [first, second] = kParts[set];
        beyond[first] = std::min(beyond[first], beyond[set] + copies[second]);
        beyond[second] = std::min(beyond[second], beyond[set] + copies[first]);
      }
      byForm = {beyond[0], beyond[1], beyond[2], beyond[3]};
    }
    const auto& forms = value.formOfChoice;
    return {byForm[forms[0]], byForm[forms[1]], byForm[forms[2]], byForm[forms[3]]};
  }

  void tellOwnFactor(uint32_t id, Message message) {
    const LayoutProblem::Value& value = problem_.values[id];
    const std::span<Entry> factor = factorOf(id);
    normalise(message);
    for (unsigned form = 0; form < kWidth; ++form) factor[form].making = kNever;
    for (unsigned choice = 0; choice < kWidth; ++choice) {
      double& making = factor[value.formOfChoice[choice]].making;
      making = std::min(making, message[choice]);
    }
    if (factor.size() == kWidth) return;
    const SetCosts copies = copiesOf(value.copyCosts);
#pragma GCC unroll kSetCount
    for (unsigned set = kWidth; set < kSetCount; ++set) {
      auto [first, second] = kParts[set];
      factor[set].making =
          std::min(factor[first].making + copies[second], factor[second].making + copies[first]);
    }
  }

  /// For each choice of the user, the least cost of everything on the source's side of the use.
  Message askSource(uint32_t id) {
    const LayoutProblem::Use& use = problem_.uses[id];
    const Message& own = fromUsers_[id];
    std::span<Entry> factor = factorOf(use.source);
    Message having;
    for (unsigned form = 0; form < kWidth; ++form) {
      having[form] = factor[form].making + factor[form].reading - own[form];
    }
    if (factor.size() == kSetCount) {
      SetCosts costs = leastInEachSet(own);
#pragma GCC unroll kSetCount
      for (unsigned set = 0; set < kSetCount; ++set) {
        costs[set] = factor[set].making + factor[set].reading - costs[set];
      }
      having = leastWithEachForm(costs);
    }
    Message message;
    for (unsigned choice = 0; choice < kWidth; ++choice) {
      const LayoutProblem::Costs& costs = problem_.costsOf(use)[choice];
      message[choice] = std::min(std::min(having[0] + costs[0], having[1] + costs[1]),
                                 std::min(having[2] + costs[2], having[3] + costs[3]));
    }
    return message;
  }

  /// `others` is, for each choice of the user, the cost of everything on the user's side.
  void tellSource(uint32_t id, const Message& others) {
    const LayoutProblem::Use& use = problem_.uses[id];
    const auto& costs = problem_.costsOf(use);
    Message message;
    for (unsigned form = 0; form < kWidth; ++form) {
      message[form] = std::min(std::min(others[0] + costs[0][form], others[1] + costs[1][form]),
                               std::min(others[2] + costs[2][form], others[3] + costs[3][form]));
    }
    normalise(message);
    Message& old = fromUsers_[id];
    std::span<Entry> factor = factorOf(use.source);
    for (unsigned form = 0; form < kWidth; ++form)
      factor[form].reading += message[form] - old[form];
    if (factor.size() == kSetCount) {
      const SetCosts added = leastInEachSet(message);
      const SetCosts removed = leastInEachSet(old);
#pragma GCC unroll kSetCount
      for (unsigned set = kWidth; set < kSetCount; ++set) {
        factor[set].reading += added[set] - removed[set];
      }
    }
    old = message;
  }

  void visit(uint32_t value, bool decide) {
    const std::span<const uint32_t> reads = reads_[value];
    solution_.edgeVisits += 2 * reads.size();
    Message belief = choiceCosts(value);
    auto add = [&](const Message& message) {
      for (unsigned choice = 0; choice < kWidth; ++choice) belief[choice] += message[choice];
    };
    auto without = [&](const Message& message) -> Message {
      return {belief[0] - message[0], belief[1] - message[1], belief[2] - message[2],
              belief[3] - message[3]};
    };
    const Message fromReaders = askOwnFactor(value);
    add(fromReaders);
    fromSources_.resize(std::max(fromSources_.size(), reads.size()));
    for (size_t i = 0; i < reads.size(); ++i) add(fromSources_[i] = askSource(reads[i]));
    if (decide) {
      unsigned choice = solution_.choices[value] = leastOf(belief);
      belief.fill(kNever);
      belief[choice] = 0;
    }
    tellOwnFactor(value, without(fromReaders));
    for (size_t i = 0; i < reads.size(); ++i) tellSource(reads[i], without(fromSources_[i]));
  }

  /// With every choice made, the factor's best set is the best there is.
  void chooseForms(uint32_t value) {
    std::span<Entry> factor = factorOf(value);
    auto cheaper = [](const Entry& a, const Entry& b) {
      return a.making + a.reading < b.making + b.reading;
    };
    unsigned set = std::min_element(factor.begin(), factor.end(), cheaper) - factor.begin();
    for (uint32_t id : readers_[value]) {
      ++solution_.edgeVisits;
      const LayoutProblem::Use& use = problem_.uses[id];
      solution_.forms[id] = bestIn(set, problem_.costsOf(use)[solution_.choices[use.user]]);
    }
  }

  const LayoutProblem& problem_;
  const UseLists reads_;
  const UseLists readers_;
  std::vector<uint32_t> order_;
  std::vector<uint32_t> firstEntry_;
  std::vector<Entry> entries_;
  /// For each use and each form, the least cost on the user's side if it reads that form.
  std::vector<Message> fromUsers_;
  /// Working space of `visit`.
  std::vector<Message> fromSources_;
  LayoutSolution solution_;
};

}  // namespace

LayoutSolution solveLayouts(const LayoutProblem& problem) { return Solver(problem).solve(); }

}  // namespace vkc
