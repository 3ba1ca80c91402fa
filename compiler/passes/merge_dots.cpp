// With a row or two, as when a language model decodes, a linear layer takes little longer than the
// barrier before it. The invocations that compute one of its columns read the whole row, so they
// can take other sums over that row on the way: the gate's, in a gated layer, and that of the
// squares, if an RMS norm comes first.
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Whether each sum of `node` multiplies the same few rows of one tensor by constants.
bool multipliesFewRows(const Node& node) {
  if (!node.sumsProducts() || node.accumulatorCount() > 2) return false;
  const Expr& row = node.operands[0];
  if (node.inner.size() != 1 || row->kind != ExprKind::Load || !row->operands.empty()) return false;
  for (size_t i = 0; i < node.operands.size(); i += 2) {
    if (!sameExpr(node.operands[i], row) || !readsOnlyConstants(node.operands[i + 1])) return false;
  }
  int64_t rows = 1;
  for (unsigned axis = 0; axis < node.rank(); ++axis) {
    if (dependsOn(row, axis)) rows *= node.shape[axis].max();
  }
  return rows <= kMostVectorRows;
}

/// Whether `epilogue` is its accumulator times factors that do not depend on it.
bool onlyScales(const Expr& epilogue) {
  if (epilogue->kind != ExprKind::Mul) return epilogue->kind == ExprKind::Accumulator;
  const Expr& a = epilogue->operands[0];
  const Expr& b = epilogue->operands[1];
  return usesAccumulator(a) ? onlyScales(a) && !usesAccumulator(b) : onlyScales(b);
}

/// `layer` computing `gate` too, if that is a layer of the same rows which its epilogue reads in
/// place.
std::optional<Node> withGate(const Node& layer, const Node& gate) {
  if (!multipliesFewRows(gate) || gate.primitive != Primitive::Contract ||
      gate.iterationSpace() != layer.iterationSpace() ||
      !sameExpr(gate.operands[0], layer.operands[0])) {
    return std::nullopt;
  }
  Node merged = layer;
  merged.primitive = Primitive::Dots;
  llvm::append_range(merged.operands, gate.operands);
  const Expr gated = withAccumulator(gate.result, accumulator(ScalarType::Float, 1));
  merged.result = rewrite(layer.result, [&](const Expr& expr) {
    return expr->source == &gate && expr->indices == coordinatesOf(gate.shape) ? gated : Expr();
  });
  merged.fitsHalves &= gate.fitsHalves;
  merged.origins = joinOrigins(gate, layer);
  return merged;
}

/// `layer` reading what `norm` reads, and dividing its sums by the root of the mean square.
std::optional<Node> withNorm(const Node& layer, const Node& norm) {
  if (!multipliesFewRows(layer) || layer.operands[0]->source != &norm ||
      layer.inner[0].range().min < 1) {
    return std::nullopt;
  }
  const Indices& at = layer.operands[0]->indices;
  const IntExpr depth = coordinatesOf(layer.iterationSpace()).back();
  for (unsigned axis = 0; axis < norm.rank(); ++axis) {
    const bool followsRow = axis == norm.axes[0]
                                ? at[axis] == depth && norm.shape[axis] == layer.inner[0]
                                : (at[axis].axes() & depth.axes()) == 0;
    if (!followsRow) return std::nullopt;
  }

  Node merged = layer;
  merged.primitive = Primitive::Dots;
  const Expr raw = reindex(norm.operands[0], at);
  const Expr weighted = reindex(withAccumulator(norm.result, norm.operands[0]), at);
  const Expr meanSquare = accumulator(ScalarType::Float, layer.accumulatorCount()) /
                          convert(indexValue(layer.inner[0]), ScalarType::Float);
  const Expr scale = apply(ExprKind::Rsqrt, {meanSquare + floatLiteral(norm.epsilon)});
  std::vector<Expr> scaled;
  for (unsigned sum = 0; sum < layer.accumulatorCount(); ++sum) {
    merged.operands[2 * sum] = weighted;
    scaled.push_back(accumulator(ScalarType::Float, sum) * scale);
  }
  // The rows may now be too loud for halves. But no kernel multiplies in those beside a sum of
  // squares, and fixed point has a scale for each step, so `fitsHalves` can stay.
  merged.operands.insert(merged.operands.end(), 2, raw);
  merged.result = withAccumulator(layer.result, scaled);
  merged.origins = joinOrigins(norm, layer);
  return merged;
}

class Merger {
 public:
  Merger(Function& function, const Target& target)
      : function_(function), target_(target), isRoot_(function.nodes().size()) {
    for (Node** root : function.roots()) isRoot_[(*root)->id] = true;
  }

  void mergeGates() {
    const std::vector<std::vector<Node*>> users = function_.users();
    for (Node* gate : function_.nodes()) {
      const std::vector<Node*>& layers = users[gate->id];
      if (layers.size() == 1 && layers[0]->primitive == Primitive::Contract &&
          multipliesFewRows(*layers[0])) {
        absorb(*gate, layers, withGate);
      }
    }
  }

  void mergeNorms() {
    const std::vector<std::vector<Node*>> users = function_.users();
    const auto isSmall = [&](const Node* layer) {
      return pointsOf(layer->iterationSpace()) <= target_.preferences.renormalizedWeights;
    };
    for (Node* norm : function_.nodes()) {
      if (norm->primitive == Primitive::Normalize &&
          norm->normalizer == Normalizer::RootMeanSquare && norm->axes.size() == 1 &&
          norm->operands[0]->kind == ExprKind::Load && onlyScales(norm->result) &&
          llvm::all_of(users[norm->id], isSmall)) {
        absorb(*norm, users[norm->id], withNorm);
      }
    }
  }

 private:
  /// Changes all the users, if that leaves `producer` dead, or else none.
  void absorb(Node& producer, ArrayRef<Node*> users,
              std::optional<Node> (*merge)(const Node&, const Node&)) const {
    if (isRoot_[producer.id]) return;
    std::vector<Node> changed;
    for (const Node* user : users) {
      std::optional<Node> merged = merge(*user, producer);
      if (!merged) return;
      // Constants that have to share a binding are uploaded again, side by side.
      const std::vector<Node*> inputs = merged->inputs();
      if (llvm::is_contained(inputs, &producer) || inputs.size() >= target_.limits.storageBuffers)
        return;
      changed.push_back(std::move(*merged));
    }
    for (auto [user, merged] : llvm::zip(users, changed)) *user = std::move(merged);
  }

  Function& function_;
  const Target& target_;
  std::vector<bool> isRoot_;
};

}  // namespace

Error mergeDots(Module& module, const PassOptions& options) {
  // Several sums at once take the registers of a loop that is written out as often.
  if (!options.fuse || options.target.preferences.unrolledSteps == 1) return Error::success();
  for (auto step : {&Merger::mergeGates, &Merger::mergeNorms}) {
    for (Function& function : module.functions) {
      (Merger(function, options.target).*step)();
    }
    if (Error error = eliminateDeadCode(module, options)) return error;
  }
  return Error::success();
}

}  // namespace vkc
