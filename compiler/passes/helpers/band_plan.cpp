#include "compiler/passes/helpers/band_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/ir/core/queries.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

constexpr int64_t kMostBands = 256;
/// Margins are computed twice. They may multiply a chain's work by this much, or by the second if
/// the user has asked for little memory.
constexpr double kMostWork = 1.3;
constexpr double kMostWorkToSaveMemory = 3;
/// An earlier axis keeps its bands together in memory, so a later one has to be this much better.
constexpr double kClearlyBetter = 0.9;

/// How a chain fares with some thickness of its bands.
struct Outcome {
  unsigned axis = 0;
  int64_t thickness = 0;
  /// How many times its worst part exceeds what is wanted; 1 if none does.
  double excess = 1;
  /// No device could run it.
  bool breaksLimit = false;
  double work = 0;
};

class BandPlanner {
 public:
  BandPlanner(Function& function, const PassOptions& options)
      : function_(function),
        options_(options),
        binding_(options.target.limits.storageBufferBytes),
        users_(function.users()) {
    for (Node** root : function.roots()) stored_.insert(*root);
  }

  std::vector<Chain> plan() {
    std::vector<Chain> chains;
    for (Node* node : llvm::reverse(function_.nodes())) {
      if (!node->isComputed() || taken_.contains(node) || !needsPlan(*node)) continue;
      Chain chain = chainTo(*node);
      Outcome outcome = choose(chain);
      // Margins grow along a chain, so storing a tensor in its middle leaves thinner ones.
      while (outcome.breaksLimit && chain.nodes.size() > 1) {
        stored_.insert(chain.nodes[(chain.nodes.size() - 1) / 2]);
        chain = chainTo(*node);
        outcome = choose(chain);
      }
      chain.axis = outcome.axis;
      chain.thickness = outcome.thickness;
      taken_.insert(chain.nodes.begin(), chain.nodes.end());
      chains.push_back(std::move(chain));
    }
    std::reverse(chains.begin(), chains.end());
    return chains;
  }

 private:
  bool isLarge(const Node& node) const {
    // No layout takes more than a vector of floats for each element, and most tensors stop here.
    const uint64_t large = largeBytesOf(options_);
    return !node.data && 16 * pointsOf(node.shape) > static_cast<double>(large) &&
           bytesOf(node) > large;
  }

  bool needsPlan(const Node& node) const {
    return isLarge(node) ||
           llvm::any_of(node.inputs(), [&](const Node* input) { return isLarge(*input); });
  }

  bool isOverwritten(const Node& node) const {
    return node.primitive == Primitive::State || node.placement.space == Placement::State ||
           llvm::any_of(users_[node.id], [&](const Node* user) {
             return user->primitive == Primitive::Scatter && user->operands[0]->source == &node;
           });
  }

  /// Whether it can wait until `end` runs, and need not be whole then.
  bool canPassThrough(const Node& node, const Node& end) const {
    return node.isComputed() && isLarge(node) && !stored_.contains(&node) && !isOverwritten(node) &&
           node.stage == end.stage && node.needed == end.needed &&
           llvm::any_of(llvm::seq(0U, node.rank()), [&](unsigned i) { return canCut(node, i); }) &&
           llvm::none_of(node.inputs(), [&](const Node* input) { return isOverwritten(*input); });
  }

  Chain chainTo(Node& end) const {
    llvm::DenseSet<const Node*> members = {&end};
    Chain chain{{&end}};
    const auto isMember = [&](const Node* node) { return members.contains(node); };
    for (Node* node : llvm::reverse(function_.nodes().take_front(end.id))) {
      const std::vector<Node*>& users = users_[node->id];
      if (users.empty() || !llvm::all_of(users, isMember) || !canPassThrough(*node, end)) continue;
      members.insert(node);
      chain.nodes.push_back(node);
    }
    std::reverse(chain.nodes.begin(), chain.nodes.end());
    return chain;
  }

  /// A band in the middle has both its margins, and stands for all.
  Outcome attempt(Chain chain, unsigned axis, int64_t thickness) const {
    chain.axis = axis;
    chain.thickness = thickness;
    const std::vector<Box> bands = chain.bands();
    // Half a binding leaves room for a layout that pads more than the tightest.
    const auto wanted = static_cast<double>(std::min(largeBytesOf(options_), binding_ / 2));
    Outcome outcome{axis, thickness};
    for (const auto& [node, box] : chain.boxesFor(bands[(bands.size() - 1) / 2])) {
      const bool isMember = llvm::is_contained(chain.nodes, node);
      if (node->data || (!isMember && bytesOf(*node) <= binding_)) continue;
      Node part = *node;
      part.shape = shapeIn(node->shape, box);
      if (thickness != 0) part.placement = {};
      const uint64_t bytes = bytesOf(part);
      if (isLarge(*node))
        outcome.excess = std::max(outcome.excess, static_cast<double>(bytes) / wanted);
      outcome.breaksLimit |= bytes > binding_;
      if (isMember) outcome.work += static_cast<double>(flopsOf(part));
    }
    if (thickness != 0) {
      outcome.work *= pointsOf(chain.end().shape[axis]) / static_cast<double>(thickness);
    }
    return outcome;
  }

  /// Thins the bands for as long as that is needed, and helps.
  Outcome bestAlong(const Chain& chain, unsigned axis, const Outcome& whole) const {
    const int64_t extent = chain.end().shape[axis].max();
    const double mostWork = whole.work * (options_.bandBytes ? kMostWorkToSaveMemory : kMostWork);
    Outcome best = whole;
    for (int64_t count = 1; best.excess > 1 && count < std::min(extent, kMostBands);) {
      const double more = std::ceil(static_cast<double>(count) * std::min(best.excess, 2.0));
      count = std::min({static_cast<int64_t>(more), extent, kMostBands});
      // Bands start at whole vectors, and thick ones at whole tiles.
      const uint64_t least = llvm::divideCeil(extent, count);
      const uint64_t unit = least < 4 ? 1 : std::clamp<uint64_t>(std::bit_floor(least / 8), 4, 64);
      const auto thickness = static_cast<int64_t>(llvm::alignTo(least, unit));
      if (thickness >= extent || thickness == best.thickness) continue;
      const Outcome outcome = attempt(chain, axis, thickness);
      if (outcome.excess >= best.excess || outcome.work > mostWork) break;
      best = outcome;
    }
    return best;
  }

  Outcome choose(const Chain& chain) const {
    const Node& end = chain.end();
    const Outcome whole = attempt(chain, 0, 0);
    Outcome best = whole;
    // No kernel scatters bytes.
    for (unsigned axis = 0; axis < end.rank() && !end.computesBytes(); ++axis) {
      if (!canCut(end, axis)) continue;
      const Outcome outcome = bestAlong(chain, axis, whole);
      const bool isFirst = best.thickness == 0 || (best.breaksLimit && !outcome.breaksLimit);
      const bool isBetter =
          outcome.excess < kClearlyBetter * best.excess ||
          (outcome.excess <= best.excess && outcome.work < kClearlyBetter * best.work);
      if (outcome.thickness != 0 && (isFirst || isBetter)) best = outcome;
    }
    return best;
  }

  Function& function_;
  const PassOptions& options_;
  uint64_t binding_;
  std::vector<std::vector<Node*>> users_;
  /// The nodes that must be stored, and those that are in a chain already.
  llvm::DenseSet<const Node*> stored_, taken_;
};

}  // namespace

std::vector<Box> Chain::bands() const {
  Box box = wholeOf(end());
  if (thickness == 0) return {box};
  std::vector<Box> bands;
  for (int64_t first = 0, last = box[axis].max; first <= last; first += thickness) {
    box[axis] = {first, std::min(first + thickness - 1, last)};
    bands.push_back(box);
  }
  return bands;
}

llvm::DenseMap<const Node*, Box> Chain::boxesFor(const Box& band) const {
  llvm::DenseMap<const Node*, Box> boxes = {{&end(), band}};
  for (const Node* node : llvm::reverse(nodes)) {
    const auto wanted = boxes.find(node);
    if (wanted == boxes.end()) continue;
    Box& box = wanted->second;
    for (unsigned i = 0; i < node->rank(); ++i) {
      if (!canCut(*node, i)) box[i] = wholeOf(*node)[i];
    }
    const Node part = cut(*node, box);
    if (node->primitive == Primitive::Scatter) boxes[node->operands[0]->source] = wholeOf(*node);
    for (const Node* input : part.inputs()) {
      const std::optional<Box> read = input->data ? std::nullopt : boxRead(part, *input);
      if (!read) continue;
      const auto [entry, isNew] = boxes.try_emplace(input, *read);
      if (!isNew) entry->second = unite(entry->second, *read);
    }
  }
  return boxes;
}

std::vector<Chain> planBands(Function& function, const PassOptions& options) {
  return BandPlanner(function, options).plan();
}

uint64_t largeBytesOf(const PassOptions& options) {
  return std::min(options.target.limits.storageBufferBytes, options.bandBytes.value_or(UINT64_MAX));
}

}  // namespace vkc
