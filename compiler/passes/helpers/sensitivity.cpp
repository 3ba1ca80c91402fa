// First-order error analysis, from the outputs back. An operator magnifies a relative error by its
// condition number: a difference by how much smaller it is than its terms, an exponential by the
// size of its operand. The samples' statistics give those sizes.
#include "compiler/passes/helpers/sensitivity.h"

#include <cmath>

#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/half_limits.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Sizes are rough, so a factor within this of 1 is taken as 1. It would compound over many layers.
constexpr double kMildFactor = 4;
/// For an angle, which may be thousands of radians, and for what a state is multiplied by each
/// run, and for what a lowering has marked.
constexpr double kGreatFactor = 0x1p12;
/// A divisor whose samples all stayed above this is taken to be far from the subnormals.
constexpr double kLeastSafeElement = 4 * kHeadroom * kLeastNormalF16;

void merge(Sensitivity& into, const Sensitivity& other) {
  into = {std::max(into.gain, other.gain), std::max(into.influence, other.influence),
          into.decides || other.decides, std::max(into.small, other.small)};
}

Sensitivity magnified(Sensitivity sensitivity, double factor) {
  if (factor > kMildFactor || factor < 1 / kMildFactor) {
    sensitivity.gain *= factor;
    sensitivity.influence *= factor;
  }
  return sensitivity;
}

/// 1 if either is not known.
double ratioOf(double a, double b) { return a > 0 && b > 0 ? a / b : 1; }

bool isEpsilon(const Expr& expr) {
  return expr->kind == ExprKind::Literal && expr->value != 0 &&
         std::abs(expr->value) < kLeastNormalF16;
}

bool isLayer(const Node& node) {
  return node.sumsProducts() || node.primitive == Primitive::Attention;
}

/// Whether it has far smaller values than chance would give so many elements, as a silent row has.
bool hasQuietPart(const Expr& expr) {
  if (expr->source == nullptr || !expr->source->evidence.values) return false;
  constexpr double kChance = 0x1p-12;
  const Statistics& seen = *expr->source->evidence.values;
  return seen.least < kLeastNormalF16 &&
         seen.least * pointsOf(expr->source->shape) < kChance * seen.rms;
}

/// Whether the result is the accumulator, but for a bias.
bool showsItsSum(const Node& node) {
  const auto isSum = [](const Expr& expr) { return expr->kind == ExprKind::Accumulator; };
  return isSum(node.result) ||
         (node.result->kind == ExprKind::Add && llvm::any_of(node.result->operands, isSum));
}

}  // namespace

/// Takes the sensitivity of one node to those that it reads.
class Sensitivities::Step {
 public:
  Step(Sensitivities& all, Magnitudes& magnitudes, const Feedback& feedback, const Node& node)
      : all_(all), magnitudes_(magnitudes), feedback_(feedback), node_(node) {}

  /// `followsLayer`: something that it reads has been through a contraction or attention.
  void run(bool followsLayer) {
    Sensitivity& own = all_.nodes_[node_.id];
    own.gain = std::max(own.gain, node_.evidence.hazard == Hazard::Magnified ? kGreatFactor : 1);
    own.decides &= !followsLayer && !isLayer(node_);
    if (!mayBeSmall(own.small)) own.small = Sensitivity::No;
    if (!node_.isComputed()) return;
    isExact_ = !followsLayer && !node_.computesBytes();
    Sensitivity sum = descend(node_.result, own);
    measureFunction(own);
    if (node_.accumulatorType() != ScalarType::Float) sum = decision();
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      const Sensitivity operand = ofOperand(i, sum);
      if (isLayer(node_) && i < kMostFactors) all_.operands_[node_.id][i] = operand;
      descend(node_.operands[i], operand);
    }
  }

 private:
  Sensitivity decision() const { return {.gain = 1, .influence = 1, .decides = isExact_}; }
  double rmsOf(const Expr& expr) const {
    return (expr.get() == node_.result.get() ? magnitudes_.of(node_) : magnitudes_.of(expr, node_))
        .rms();
  }
  double largestOf(const Expr& expr) const {
    const std::optional<Statistics> seen = magnitudes_.of(expr, node_).seen;
    return seen ? seen->largest : 0;
  }
  bool isNonNegative(const Expr& expr) const { return magnitudes_.proved(expr, node_).min >= 0; }

  /// For any function of one tensor, such as an arc cosine near 1, the samples show how much more
  /// its result varies than its operand does.
  void measureFunction(const Sensitivity& own) {
    if (node_.primitive != Primitive::Map || node_.result->kind == ExprKind::Load) return;
    const std::vector<Expr> loads = loadsOf(node_.result);
    if (loads.size() != 1 || loads[0]->source->shape != node_.shape) return;
    const std::optional<Statistics>& x = loads[0]->source->evidence.values;
    const std::optional<Statistics>& y = node_.evidence.values;
    if (!x || !y || x->spread == 0 || y->rms == 0) return;
    const double condition = (y->spread / y->rms) / (x->spread / x->rms);
    double& gain = all_.nodes_[loads[0]->source->id].gain;
    // The spread of a tensor that is mostly zeros is small for another reason.
    gain = std::max(gain, magnified(own, condition * std::sqrt(x->density)).gain);
  }

  bool mayBeSmall(Sensitivity::Small small) const {
    if (small == Sensitivity::No) return false;
    const double least = magnitudes_.proved(node_).min;
    if (least >= kLeastSafeElement) return false;
    // An epsilon is there because its author expects values smaller than any sample's.
    const bool hasEpsilon =
        least > 0 || (node_.result && llvm::any_of(node_.result->operands, isEpsilon));
    const std::optional<Statistics>& seen = magnitudes_.of(node_).seen;
    return small == Sensitivity::Always || hasEpsilon || !seen || seen->least < kLeastSafeElement;
  }

  /// Whether `factor` takes an undamped state to its next value, so that the other factor's
  /// rounding compounds from run to run.
  bool compounds(const Expr& factor) const {
    return feedback_.undamped.contains(&node_) &&
           llvm::any_of(loadsOf(factor), [&](const Expr& load) {
             return feedback_.undamped.contains(load->source);
           });
  }

  /// Hands `atRoot` down to the tensors that `root` loads, and gives the accumulator's share.
  Sensitivity descend(const Expr& root, const Sensitivity& atRoot) {
    llvm::DenseMap<const ExprNode*, Sensitivity> reached = {{root.get(), atRoot}};
    Sensitivity ofAccumulator;
    std::vector<Expr> parts;
    walk(root, [&](const Expr& expr) { parts.push_back(expr); });
    for (const Expr& expr : llvm::reverse(parts)) {
      const Sensitivity own = reached.lookup(expr.get());
      if (expr->kind == ExprKind::Accumulator) merge(ofAccumulator, own);
      if (expr->source != nullptr && expr->type == ScalarType::Float) {
        merge(all_.nodes_[expr->source->id], ofLoaded(expr, own));
      }
      for (size_t i = 0; i < expr->operands.size(); ++i) {
        if (expr->operands[i]->type != ScalarType::Float) continue;
        Sensitivity operand = ofSide(expr, i, own);
        operand.small = smallInSide(expr, i, own.small);
        merge(reached[expr->operands[i].get()], operand);
      }
    }
    return ofAccumulator;
  }

  /// A slice may pick out the small part of a tensor, to which the rest has lent its errors.
  Sensitivity ofLoaded(const Expr& load, Sensitivity own) const {
    own.influence *= std::max(ratioOf(magnitudes_.of(*load->source).rms(), rmsOf(load)), 1.0);
    return own;
  }

  Sensitivity ofSide(const Expr& expr, size_t i, Sensitivity own) const {
    const Expr& side = expr->operands[i];
    if (expr->kind == ExprKind::FloatToBits) return magnified(decision(), kGreatFactor);
    // A coordinate that is cut into a place and a fraction needs its absolute digits.
    const bool isCoordinate = (expr->kind == ExprKind::Floor || expr->kind == ExprKind::ToInt) &&
                              !magnitudes_.proved(side, node_).whole;
    const Sensitivity step =
        magnified(decision(), isCoordinate ? std::max(largestOf(side), 1.0) : 1);
    if (expr->type != ScalarType::Float) return step;
    if (hasTrait(expr->kind, OpTrait::GivesWhole)) merge(own, step);
    if (hasTrait(expr->kind, OpTrait::Periodic)) {
      return magnified(own,
                       std::clamp(magnitudes_.proved(side, node_).magnitude(), 1.0, kGreatFactor));
    }
    // Inside another function, such as a softplus, an exponential or a logarithm is tamed.
    const bool isWhole = expr.get() == node_.result.get();
    switch (expr->kind) {
      case ExprKind::Add:
      case ExprKind::Sub: {
        // A term's estimate is too large if its factors even each other out, as a batch norm's do.
        const double other = rmsOf(expr->operands[1 - i]);
        const double size = other > 0 ? std::min(rmsOf(side), rmsOf(expr) + other) : rmsOf(side);
        // A term may be small beside a few outliers, and yet all that the other elements have.
        const std::optional<Statistics> sum =
            isWhole ? magnitudes_.of(node_).seen : magnitudes_.of(expr, node_).seen;
        const double least = sum && hasOutliers(*sum) ? 1 : 0;
        return magnified(own, std::max(ratioOf(size, rmsOf(expr)), least));
      }
      case ExprKind::Fmod:
      case ExprKind::Remainder:
        return magnified(own, ratioOf(rmsOf(side), rmsOf(expr)));
      case ExprKind::Mul:
        return compounds(expr->operands[1 - i]) ? magnified(own, kGreatFactor) : own;
      case ExprKind::Exp:
        return isWhole ? magnified(own, std::max(largestOf(side), 1.0)) : own;
      case ExprKind::Log:
        return isWhole ? magnified(own, std::max(ratioOf(1, rmsOf(expr)), 1.0)) : own;
      default:
        return own;
    }
  }

  Sensitivity::Small smallInSide(const Expr& expr, size_t i, Sensitivity::Small own) const {
    using enum ExprKind;
    const ArrayRef<Expr> sides = expr->operands;
    const bool isPole = expr->kind == Log || expr->kind == Rsqrt || (expr->kind == Div && i == 1) ||
                        (expr->kind == Pow && i == 0 && !isNonNegative(sides[1]));
    if (isPole) own = std::max(own, Sensitivity::IfSeen);
    if (own == Sensitivity::No || magnitudes_.proved(sides[i], node_).min >= kLeastSafeElement) {
      return Sensitivity::No;
    }
    if (expr->kind == Add || expr->kind == Max) {
      if (isEpsilon(sides[1 - i])) return Sensitivity::Always;
      return expr->kind == Max || llvm::all_of(sides, [&](auto& x) { return isNonNegative(x); })
                 ? own
                 : Sensitivity::No;
    }
    const bool keepsRatios =
        llvm::is_contained(std::array{Mul, Div, Neg, Abs, Sqrt, Pow, Min, Select}, expr->kind);
    return isPole || keepsRatios ? own : Sensitivity::No;
  }

  Sensitivity ofOperand(size_t i, Sensitivity sum) {
    const Expr& operand = node_.operands[i];
    // The small elements of a sum of terms of one sign are made of small terms.
    const std::optional<Statistics>& seen = node_.evidence.values;
    const bool passesSmall = sum.small != Sensitivity::No && seen &&
                             seen->least < kLeastSafeElement &&
                             (isNonNegative(operand) || hasQuietPart(operand));
    // A norm raises a quiet row to the size of the others.
    const bool isNorm =
        node_.primitive == Primitive::Normalize && (node_.normalizer == Normalizer::Standardize ||
                                                    node_.normalizer == Normalizer::RootMeanSquare);
    sum.small =
        passesSmall || (isNorm && hasQuietPart(operand)) ? Sensitivity::IfSeen : Sensitivity::No;
    switch (node_.primitive) {
      case Primitive::Contract:
        return ofFactor(i, sum);
      case Primitive::Attention:
        return ofAttended(i, sum);
      case Primitive::Normalize:
        return magnified(sum, conditionOfNormalize());
      default:
        return sum;
    }
  }

  Sensitivity ofFactor(size_t i, Sensitivity sum) {
    const std::optional<Statistics> a = magnitudes_.of(node_.operands[0], node_).seen;
    const std::optional<Statistics> b = magnitudes_.of(node_.operands[1], node_).seen;
    double cancellation = 1;
    if (a && b && showsItsSum(node_)) {
      const auto count = static_cast<double>(elementCount(node_.inner).range().min);
      const double terms = std::sqrt(count * a->density * b->density) * a->rms * b->rms;
      cancellation = std::max(ratioOf(terms, magnitudes_.of(node_).rms()), 1.0);
    }
    all_.gainsOfSums_[node_.id] = magnified(sum, cancellation).gain;
    // What was asked for is halves, so one delicate layer does not take all before it into fp32.
    if (!isExact_) sum.gain = 1;
    return magnified(sum, compounds(node_.operands[1 - i]) ? kGreatFactor : cancellation);
  }

  /// The weights move by the absolute error of the scores.
  Sensitivity ofAttended(size_t i, Sensitivity sum) {
    const double scores = std::abs(node_.scale) * std::sqrt(pointsOf(node_.inner[1])) *
                          rmsOf(node_.operands[0]) * rmsOf(node_.operands[1]);
    all_.gainsOfSums_[node_.id] = std::max(sum.gain, scores);
    sum.gain = 1;
    if (i == 2) return sum;
    return magnified(sum, std::max(i == 3 ? largestOf(node_.operands[3]) : scores, 1.0));
  }

  double conditionOfNormalize() const {
    const std::optional<Statistics> x = magnitudes_.of(node_.operands[0], node_).seen;
    if (!x || node_.normalizer == Normalizer::RootMeanSquare) return 1;
    if (node_.normalizer == Normalizer::Softmax) return std::max(x->largest, 1.0);
    return std::max(ratioOf(x->rms * std::sqrt(x->density), x->spread), 1.0);
  }

  Sensitivities& all_;
  Magnitudes& magnitudes_;
  const Feedback& feedback_;
  const Node& node_;
  bool isExact_ = true;
};

Sensitivities::Sensitivities(Function& function, Magnitudes& magnitudes, const Feedback& feedback)
    : nodes_(function.nodes().size()),
      operands_(nodes_.size()),
      gainsOfSums_(nodes_.size()),
      layersAfter_(nodes_.size()) {
  std::vector<bool> followsLayer(nodes_.size());
  for (const Node* node : function.nodes()) {
    followsLayer[node->id] = llvm::any_of(node->inputs(), [&](const Node* input) {
      return isLayer(*input) || followsLayer[input->id];
    });
  }
  for (Node** root : function.roots()) nodes_[(*root)->id].influence = 1;
  for (const Node* node : llvm::reverse(function.nodes())) {
    Step(*this, magnitudes, feedback, *node).run(followsLayer[node->id]);
    const unsigned layers = layersAfter_[node->id] + (isLayer(*node) ? 1 : 0);
    for (const Node* input : node->inputs()) {
      layersAfter_[input->id] = std::max(layersAfter_[input->id], layers);
    }
  }
}

}  // namespace vkc
