// Over a nearest upsampling, several taps of a convolution read the same element. Their weights are
// added up here, once for each phase of the result. So a 3x3 window over an image that was doubled
// becomes four 2x2 windows over the original, with 4 products for every 9.
#include <algorithm>

#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

constexpr int64_t kLargestFactor = 8;

/// The input is the same wherever `(position + tap + shift) / factor` is.
struct Upsampling {
  unsigned position = 0;
  unsigned tap = 0;
  int64_t factor = 0;
  int64_t shift = 0;
  /// The window's taps, and the most distinct elements that they read.
  int64_t taps = 0;
  int64_t distinct = 0;

  /// Which of its distinct elements a window of some phase has under a tap.
  IntExpr elementAt(const IntExpr& phase, const IntExpr& under) const {
    return floorDiv(phase + under + shift, factor) - floorDiv(phase + shift, factor);
  }
};

/// Few convolutions pass this test, which is far quicker than the others.
bool dividesAnIndex(const Expr& input) {
  const auto divides = [](const IntExpr::Term& term) {
    return term.factors.front()->kind == Atom::FloorDiv;
  };
  return llvm::any_of(loadsOf(input), [&](const Expr& load) {
    return llvm::any_of(load->indices,
                        [&](const IntExpr& index) { return llvm::any_of(index.terms(), divides); });
  });
}

bool repeats(const Expr& input, const Node& node, const Upsampling& guess) {
  Indices point = coordinatesOf(node.iterationSpace());
  const auto fresh = static_cast<unsigned>(point.size());
  const IntExpr runs = floorDiv(node.shape[guess.position], guess.factor) + guess.taps;
  point[guess.position] = IntExpr::coordinate(guess.position, runs) * guess.factor +
                          IntExpr::coordinate(fresh, guess.factor) - guess.shift;
  point[guess.tap] = 0;
  // Dividing a test by the factor keeps its outcome, and shows if a whole run shares that.
  const Expr inRun = rewrite(reindex(input, point), [&](const Expr& expr) {
    if (expr->kind != ExprKind::NonNegative) return Expr();
    return nonNegative(floorDiv(expr->indices[0], guess.factor), expr->operands);
  });
  return !dependsOn(inRun, fresh);
}

/// The largest factor is tried first, since its divisors fit too.
std::optional<Upsampling> findUpsampling(const Expr& input, const Node& node, unsigned position,
                                         unsigned tap) {
  const int64_t taps = node.inner[tap - node.rank()].constant().value_or(0);
  if (taps < 3 || !dependsOn(input, position) || dependsOn(node.operands[1], position) ||
      !slides(input, node, position, tap)) {
    return std::nullopt;
  }
  for (int64_t factor = kLargestFactor; factor > 1; factor /= 2) {
    for (int64_t shift = 0; shift < factor && mod(node.shape[position], factor) == 0; ++shift) {
      const Upsampling guess{position, tap, factor, shift, taps, (factor + taps - 2) / factor + 1};
      if (repeats(input, node, guess)) return guess;
    }
  }
  return std::nullopt;
}

/// Each phase has weights of its own, which take longer to read.
bool isFaster(const Node& node, const Upsampling& found, const Costs& costs) {
  const double share = static_cast<double>(found.distinct) / static_cast<double>(found.taps);
  const Node& weights = *node.operands[1]->source;
  const double bytes = pointsOf(weights.shape) * bitWidth(weights.dtype) / 8;
  return bytes * (share * static_cast<double>(found.factor) - 1) / costs.bytesPerMicrosecond <
         pointsOf(node.iterationSpace()) * (1 - share) / costs.tiles.slotsPerMicrosecond;
}

/// The weights of `phased`, whose axis of phases follows that of positions.
Expr addUpWeights(Function& function, const Node& node, const Node& phased,
                  const Upsampling& found) {
  const Expr& weight = node.operands[1];
  const unsigned phase = found.position + 1;
  const uint64_t before = weight->axes & axisBits(0, phase);
  const Subspace table(phased.iterationSpace(),
                       before | (weight->axes - before) << 1 | uint64_t{1} << phase);
  const IntExpr tap = IntExpr::coordinate(table.shape.size(), found.taps);
  Indices point = table.point;
  point.erase(point.begin() + phase);
  const IntExpr element = std::exchange(point[found.tap], tap);
  const Expr isUnder = inRange(found.elementAt(table.point[phase], tap) - element, 1);
  Node sums = makeNode(Primitive::Reduce, ScalarType::Float, table.shape, {found.taps},
                       {select(isUnder, reindex(weight, point), floatLiteral(0))});
  sums.dtype = weight->source->dtype;
  Node constant = makeConstant(evaluateConstant(sums));
  constant.origins = weight->source->origins;
  return load(function.add(std::move(constant)), table.element);
}

/// Makes `node` a view of a contraction that has an axis for the phases, and gives that.
Node* splitPhases(Function& function, Node& node, const Expr& input, const Upsampling& found) {
  const unsigned position = found.position;
  Node phased = node;
  phased.shape[position] = floorDiv(node.shape[position], found.factor);
  phased.shape.insert(phased.shape.begin() + position + 1, found.factor);
  phased.inner[found.tap - node.rank()] = found.distinct;

  Indices point = coordinatesOf(phased.iterationSpace());
  point[position] = point[position] * found.factor + point[position + 1];
  point.erase(point.begin() + position + 1);
  // Any tap will do that lies over the element.
  point[found.tap] = min(point[found.tap] * found.factor, found.taps - 1);
  phased.operands = {reindex(input, point), addUpWeights(function, node, phased, found)};
  phased.result = reindex(node.result, point);
  Node* added = function.add(std::move(phased));

  Indices at = coordinatesOf(node.shape);
  at.insert(at.begin() + position + 1, mod(at[position], found.factor));
  at[position] = floorDiv(at[position], found.factor);
  node.becomeMap(load(added, at));
  return added;
}

/// Folds one axis, and gives the contraction that then does the work; or null.
Node* foldOneAxis(Function& function, Node& node, const Costs& costs) {
  const Expr& weight = node.operands[1];
  if (weight->kind != ExprKind::Load || !weight->source->data || !weight->operands.empty() ||
      weight->source->dtype == DType::BF16 || node.rank() == kMaxRank ||
      !isStatic(Subspace(node.iterationSpace(), weight->axes).shape) ||
      llvm::any_of(weight->indices, [](const IntExpr& index) { return index.hasSymbols(); })) {
    return nullptr;
  }
  const Expr input = rewrite(node.operands[0], throughViews);
  if (!dividesAnIndex(input)) return nullptr;
  for (unsigned tap = node.rank(); tap + 1 < node.rank() + node.inner.size(); ++tap) {
    for (unsigned position = 0; position < node.rank() && dependsOn(weight, tap); ++position) {
      const std::optional<Upsampling> found = findUpsampling(input, node, position, tap);
      if (found && isFaster(node, *found, costs)) return splitPhases(function, node, input, *found);
    }
  }
  return nullptr;
}

}  // namespace

Error foldUpsampling(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      while (node != nullptr && node->primitive == Primitive::Contract) {
        node = foldOneAxis(function, *node, options.target.costs);
      }
    }
    function.sortNodes();
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
