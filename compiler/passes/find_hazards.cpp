// Joins how large each value is to what its readers make of its errors. It runs before fusion,
// since only then does each result of the source graph have a node, and so its statistics.
#include <cmath>
#include <map>

#include "compiler/ir/core/queries.h"
#include "compiler/passes/helpers/half_limits.h"
#include "compiler/passes/helpers/sensitivity.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Rounding to halves is an error of 0.02%, and a model may have 1% in all.
constexpr double kMostGain = 16;
/// A run of sums in halves is rounded at every step.
constexpr double kMostGainOfSums = 8;
/// The errors of such sums add up, and early ones grow most. So in a deeper model than this, only
/// the last layers get them.
constexpr unsigned kMostLayersInHalves = 96;
/// An output would move by no more than this share if the value vanished altogether.
constexpr double kLeastInfluence = 0x1p-9;

/// Outliers come and go with the input: one word can make those of a transformer 200 times larger.
bool isLoud(const Statistics& seen) {
  return seen.largest > (hasOutliers(seen) ? kLargestSample / kHeadroom : kLargestSample);
}

Hazard hazardOf(const Magnitude& magnitude, const ValueRange& proved, const Sensitivity& use) {
  const std::optional<Statistics>& seen = magnitude.seen;
  if (proved.magnitude() > kLargestF16 && (magnitude.unbounded || (seen && isLoud(*seen)))) {
    return Hazard::Overflow;
  }
  if (proved.whole && proved.magnitude() <= kLargestExactInteger) return Hazard::None;
  if (magnitude.integers > kLargestExactInteger) return Hazard::Integers;
  const bool isFaint = seen ? seen->rms < kLeastRms : magnitude.shrunk;
  if (use.small != Sensitivity::No || (isFaint && use.influence > kLeastInfluence)) {
    return Hazard::Underflow;
  }
  return use.gain > kMostGain || use.decides ? Hazard::Magnified : Hazard::None;
}

class HazardFinder {
 public:
  HazardFinder(Function& function, const Feedback& feedback)
      : feedback_(feedback),
        magnitudes_(function, feedback),
        sensitivities_(function, magnitudes_, feedback) {}

  void judge(Node& node) {
    const bool isMarked = node.evidence.hazard == Hazard::Magnified;
    if (scalarTypeOf(node.dtype) == ScalarType::Float) node.evidence.hazard = hazardOfNode(node);
    if (node.primitive != Primitive::Contract && node.primitive != Primitive::Attention) return;
    // An attention's mask is added in fp32.
    const size_t factors = node.primitive == Primitive::Contract ? 2 : 3;
    std::vector<Statistics> seen;
    for (size_t i = 0; i < factors; ++i) {
      node.evidence.unfitFactors |= isMarked || isUnfitFactor(node, i);
      if (auto each = magnitudes_.of(node.operands[i], node).seen) seen.push_back(*each);
    }
    if (seen.size() == factors && !node.evidence.unfitFactors &&
        node.evidence.hazard != Hazard::Overflow &&
        sensitivities_.layersAfter(node) < kMostLayersInHalves &&
        sensitivities_.gainOfSums(node) <= kMostGainOfSums) {
      node.evidence.sums = sumsOf(node, seen);
    }
  }

  /// A residual stream that is loud after one layer may be so earlier, for other inputs.
  void spreadOverflowsUpstream(const Function& function) const {
    for (const Node* node : llvm::reverse(function.nodes())) {
      if (node->primitive != Primitive::Map || node->evidence.hazard != Hazard::Overflow ||
          magnitudes_.of(*node).unbounded ||
          (node->result->kind != ExprKind::Add && !isView(*node))) {
        continue;
      }
      for (Node* term : node->inputs()) {
        if (term->isComputed() && scalarTypeOf(term->dtype) == ScalarType::Float &&
            term->evidence.hazard == Hazard::None) {
          term->evidence.hazard = Hazard::Overflow;
        }
      }
    }
  }

 private:
  Hazard hazardOfNode(const Node& node) {
    // A lowering may know that its steps need every digit.
    if (node.evidence.hazard != Hazard::None) return node.evidence.hazard;
    if (feedback_.nodes.contains(&node)) return Hazard::Feedback;
    if (accumulates(node)) return Hazard::Accumulation;
    return hazardOf(magnitudes_.of(node), magnitudes_.proved(node), sensitivities_.of(node));
  }

  bool isUnfitFactor(const Node& node, size_t i) {
    const Expr& factor = node.operands[i];
    Magnitude magnitude = magnitudes_.of(factor, node);
    // Pixels and masks are integers too, but a layer that reads small ones gives no integers.
    if (magnitude.seen && magnitude.seen->largest <= kLargestExactInteger / 4) {
      magnitude.integers = 0;
    }
    Sensitivity use = sensitivities_.ofOperand(node, i);
    use.decides = false;
    return hazardOf(magnitude, magnitudes_.proved(factor, node), use) != Hazard::None;
  }

  PartialSums sumsOf(const Node& node, ArrayRef<Statistics> seen) const {
    const auto runOver = [](ArrayRef<IntExpr> extents) {
      return std::clamp(pointsOf(extents), 1.0, double{kLongestHalfSum});
    };
    // What vanishes of a product falls faster than its size grows, so the root is on the safe side.
    const double influence = std::min(sensitivities_.ofOperand(node, 0).influence, 1.0);
    const auto weighed = [&](double size) {
      return influence <= kLeastInfluence ? 1 : size / std::sqrt(influence);
    };
    if (node.primitive == Primitive::Contract) {
      return {boundOnSum(seen[0], seen[1], runOver(node.inner)),
              weighed(seen[0].rms * seen[1].rms)};
    }
    // Scores that vanish change no weight. Each weight is up to 1, until their total divides it.
    const double scores =
        boundOnSum(seen[0], seen[1], runOver(node.inner[1])) * std::max(std::abs(node.scale), 1.0);
    return {std::max(scores, seen[2].largest * runOver(node.inner[0]) / 4), weighed(seen[2].rms)};
  }

  const Feedback& feedback_;
  Magnitudes magnitudes_;
  Sensitivities sensitivities_;
};

/// Methods share their weights, which are read once.
void measureConstants(Module& module) {
  std::map<std::tuple<const uint8_t*, DType, std::vector<int64_t>>, Statistics> measured;
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      const Tensor& data = node->data;
      if (!data || scalarTypeOf(node->dtype) != ScalarType::Float) continue;
      const auto [found, isNew] =
          measured.try_emplace({data.bytes().data(), data.dtype(), data.shape().vec()});
      if (isNew) found->second = Statistics::of(data);
      node->evidence.values = found->second;
    }
  }
}

/// What a state holds before the first run is as good as a sample.
void measureStates(Module& module) {
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (node->primitive != Primitive::State || node->evidence.values) continue;
      const Tensor& initial = module.states[node->index].initial;
      if (initial && scalarTypeOf(node->dtype) == ScalarType::Float) {
        node->evidence.values = Statistics::of(initial);
      }
    }
  }
}

}  // namespace

Error findHazards(Module& module, const PassOptions& options) {
  if (options.precision != Precision::Fp16) return Error::success();
  measureConstants(module);
  measureStates(module);
  const Feedback feedback(module);
  for (Function& function : module.functions) {
    HazardFinder finder(function, feedback);
    for (Node* node : function.nodes()) finder.judge(*node);
    finder.spreadOverflowsUpstream(function);
  }
  return Error::success();
}

}  // namespace vkc
