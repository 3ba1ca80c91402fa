// softmax(scale * (query . key) + mask) . value, as two contractions and a Normalize with any views
// between them, becomes one Attention, which never stores the scores.
#include <cmath>
#include <limits>

#include "compiler/ir/core/attention_mask.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// A fill of at most this hides a key, so the kernels may treat it as they do a mask.
constexpr double kAbsorbingFill = -1e20;
/// The attention kernels hold a head in registers; wider ones are better off as matmuls.
constexpr int64_t kWidestHead = 512;
/// The most operations that are followed from the softmax to the product.
constexpr unsigned kMostSteps = 8;

/// `scale * (query . key) + mask`, in the coordinates of the Attention.
struct Scores {
  const Node* product = nullptr;
  Expr query;
  Expr key;
  double scale = 1;
  Expr mask = floatLiteral(0);
  /// Where the mask has taken the place of the product, which may be NaN there.
  Expr filled = boolLiteral(false);
};

bool isLoadOf(const Expr& expr, Primitive primitive) {
  return expr->kind == ExprKind::Load && expr->source->primitive == primitive &&
         expr->operands.empty();
}

bool isHeadWidth(const IntExpr& width) { return width != 0 && width.max() <= kWidestHead; }

/// True if the expanded `mask` is a choice among literals, none of them minus infinity.
bool isNeverInfinite(const Expr& mask) {
  Expr rest = mask;
  for (; rest->kind == ExprKind::Select; rest = Expr(rest->operands[1])) {
    if (literalValue(rest->operands[2]).value_or(-kInfinity) == -kInfinity) return false;
  }
  return literalValue(rest).value_or(-kInfinity) != -kInfinity;
}

/// Matches backwards from `node`, the contraction with the values.
class Matcher {
 public:
  Matcher(Function& function, Node& node)
      : function_(function), node_(node), queryAxis_(node.rank() - 2), keyAxis_(node.rank()) {}

  /// The softmax that weighs the values, if the whole is attention.
  const Node* match() {
    Expr weights = throughMaps(node_.operands[0]);
    if (weights->kind == ExprKind::RoundToF16 || weights->kind == ExprKind::RoundToBF16) {
      weights = throughMaps(weights->operands[0]);
    }
    Expr guard;
    if (weights->kind == ExprKind::Select && literalValue(weights->operands[1]) == 0) {
      guard = weights->operands[0];
      weights = throughMaps(weights->operands[2]);
    }
    if (!isSoftmaxOverKeys(weights) || dependsOn(node_.operands[1], queryAxis_)) return nullptr;
    const Expr logits = reindex(weights->source->operands[0], weights->indices);
    if (guard && !testsForHiddenRow(guard, logits) && !testsForNan(guard, weights)) return nullptr;
    zeroesHiddenRows_ = static_cast<bool>(guard);
    scores_ = matchScores(logits, {}, kMostSteps);
    return scores_ ? weights->source : nullptr;
  }

  void replace(const Node& softmax) {
    if (!zeroesHiddenRows_) keepNanOfHiddenRows();
    node_.primitive = Primitive::Attention;
    node_.inner.push_back(scores_->product->inner[0]);
    node_.operands = {scores_->query, scores_->key, node_.operands[1], scores_->mask};
    setFilledScores(node_, scores_->filled);
    node_.scale = scores_->scale;
    node_.origins = joinOrigins(softmax, node_);
    node_.origins = joinOrigins(*scores_->product, node_);
  }

 private:
  IntExpr keyCoordinate() const { return IntExpr::coordinate(keyAxis_, node_.inner[0]); }

  bool isSoftmaxOverKeys(const Expr& weights) const {
    if (!isLoadOf(weights, Primitive::Normalize) || dependsOn(weights, queryAxis_ + 1))
      return false;
    const Node& softmax = *weights->source;
    if (softmax.normalizer != Normalizer::Softmax || softmax.axes.size() != 1 ||
        softmax.result->kind != ExprKind::Accumulator) {
      return false;
    }
    Indices row = weights->indices;
    const unsigned axis = softmax.axes[0];
    return softmax.shape[axis] == node_.inner[0] &&
           std::exchange(row[axis], 0) == keyCoordinate() &&
           llvm::none_of(row, [&](const IntExpr& index) { return index.axes() >> keyAxis_ != 0; });
  }

  /// torch.onnx zeroes a hidden row by a test of the weights for NaN. A score that is NaN itself
  /// then gives NaN, as it does in PyTorch, and not the zeros of that spelling.
  static bool testsForNan(const Expr& guard, const Expr& weights) {
    const Expr test = throughMaps(guard);
    return test->kind == ExprKind::IsNan && sameValue(test->operands[0], weights);
  }

  /// PyTorch's own decomposition zeroes the rows for which not any(logits != -inf).
  bool testsForHiddenRow(const Expr& guard, const Expr& logits) const {
    const auto operandOf = [](const Expr& expr, ExprKind kind) {
      const Expr found = expr ? throughMaps(expr) : Expr();
      return found && found->kind == kind ? throughMaps(found->operands[0]) : Expr();
    };
    const Expr any = operandOf(guard, ExprKind::Not);
    if (!any || !isLoadOf(any, Primitive::Reduce)) return false;
    const Node& reduce = *any->source;
    const Expr isPositive = apply(ExprKind::Lt, {intLiteral(0), accumulator(ScalarType::Int)});
    if (reduce.combiner != Combiner::Max || reduce.inner != node_.inner ||
        !sameExpr(reduce.result, isPositive)) {
      return false;
    }
    Indices point = any->indices;
    point.push_back(keyCoordinate());
    const Expr test =
        operandOf(operandOf(reindex(reduce.operands[0], point), ExprKind::ToInt), ExprKind::Not);
    return test && test->kind == ExprKind::Eq && literalValue(test->operands[1]) == -kInfinity &&
           sameValue(test->operands[0], logits);
  }

  std::optional<Scores> matchProduct(const Expr& load) const {
    const Node& product = *load->source;
    if (product.inner.size() != 1 || !isHeadWidth(product.inner[0])) return std::nullopt;
    Indices point = load->indices;
    point.push_back(IntExpr::coordinate(keyAxis_ + 1, product.inner[0]));
    Scores scores{&product, throughViews(reindex(product.operands[0], point)),
                  throughViews(reindex(product.operands[1], point))};
    if (dependsOn(scores.query, keyAxis_)) std::swap(scores.query, scores.key);
    if (dependsOn(scores.query, keyAxis_) || dependsOn(scores.key, queryAxis_)) return std::nullopt;
    return scores;
  }

  /// `product` is the load whose epilogue `logits` is part of, if any.
  std::optional<Scores> matchScores(const Expr& logits, const Expr& product, unsigned steps) const {
    const Expr expr = throughMaps(logits);
    if (expr->kind == ExprKind::Accumulator) return matchProduct(product);
    if (steps == 0) return std::nullopt;
    if (isLoadOf(expr, Primitive::Contract) && !product) {
      return matchScores(reindex(expr->source->result, expr->indices), expr, steps - 1);
    }
    const bool isSelect = expr->kind == ExprKind::Select;
    if (!isSelect && expr->kind != ExprKind::Add && expr->kind != ExprKind::Mul &&
        expr->kind != ExprKind::Div) {
      return std::nullopt;
    }
    const ArrayRef<Expr> sides = ArrayRef(expr->operands).take_back(2);
    for (unsigned side = 0; side < (expr->kind == ExprKind::Div ? 1 : 2); ++side) {
      std::optional<Scores> scores = matchScores(sides[side], product, steps - 1);
      if (scores && combine(*scores, expr, side, sides[1 - side])) return scores;
    }
    return std::nullopt;
  }

  /// Applies `operation`, of which the scores so far are one `side` and `other` the other.
  static bool combine(Scores& scores, const Expr& operation, unsigned side, const Expr& other) {
    if (usesAccumulator(operation->kind == ExprKind::Select ? operation->operands[0] : other)) {
      return false;
    }
    if (operation->kind == ExprKind::Add) {
      scores.mask = scores.mask + other;
      return true;
    }
    const std::optional<double> number = literalValue(other);
    if (!number) return false;
    const Expr value = floatLiteral(*number);
    if (operation->kind == ExprKind::Select) {
      const Expr& keep = operation->operands[0];
      scores.mask = side == 0 ? select(keep, scores.mask, value) : select(keep, value, scores.mask);
      scores.filled =
          apply(ExprKind::Or, {scores.filled, side == 0 ? apply(ExprKind::Not, {keep}) : keep});
      return *number <= kAbsorbingFill;
    }
    scores.scale =
        operation->kind == ExprKind::Mul ? scores.scale * *number : scores.scale / *number;
    scores.mask = apply(operation->kind, {scores.mask, value});
    // A scale that shrinks a fill could bring the scores under it back to light.
    return *number > 1e-4 && *number < 1e4;
  }

  /// Where the mask hides every key, a softmax gives NaN, but an Attention gives zeros.
  void keepNanOfHiddenRows() {
    const Expr& mask = scores_->mask;
    const Expr expanded = expandMaps(mask);
    Indices point = coordinatesOf(node_.iterationSpace());
    point[keyAxis_] = 0;
    if (isNeverInfinite(reindex(expanded, point))) return;

    Shape rows = node_.shape;
    for (unsigned axis = 0; axis < rows.size(); ++axis) {
      if (!dependsOn(expanded, axis)) rows[axis] = 1;
    }
    Node top = makeNode(Primitive::Reduce, ScalarType::Int, rows, node_.inner, {});
    top.combiner = Combiner::Min;
    const Expr hides = isMinusInfinity(reindex(expanded, coordinatesOf(top.iterationSpace())));
    top.operands = {convert(hides, ScalarType::Int)};
    top.result = apply(ExprKind::ToBool, {top.result});
    top.dtype = DType::Bool;
    top.origins = node_.origins;
    const Expr isHidden = loadInPlace(function_.add(std::move(top)));
    node_.result = withAccumulator(
        node_.result, select(isHidden, floatLiteral(std::nan("")), accumulator(ScalarType::Float)));
  }

  Function& function_;
  Node& node_;
  unsigned queryAxis_;
  unsigned keyAxis_;
  std::optional<Scores> scores_;
  bool zeroesHiddenRows_ = false;
};

/// Gives whether it found any.
bool recognize(Function& function) {
  const std::vector<std::vector<Node*>> users = function.users();
  llvm::DenseSet<const Node*> roots;
  for (Node** root : function.roots()) roots.insert(*root);
  // Weights that something else reads must be stored anyway. A guard reads them beside its select.
  const auto servesOnly = [&](const Node* weights, const Node* reader) {
    while (weights != reader && !roots.contains(weights)) {
      const std::vector<Node*>& next = users[weights->id];
      const bool isGuarded = next.size() == 2 && next[0]->dtype == DType::Bool &&
                             !roots.contains(next[0]) && users[next[0]->id] == std::vector{next[1]};
      if (next.size() != 1 && !isGuarded) break;
      weights = next.back();
    }
    return weights == reader;
  };

  bool found = false;
  for (Node* node : function.nodes().vec()) {
    if (node->primitive != Primitive::Contract || node->rank() < 2 || node->inner.size() != 1 ||
        node->inner[0] == 0 || !isHeadWidth(node->shape.back())) {
      continue;
    }
    Matcher matcher(function, *node);
    const Node* softmax = matcher.match();
    if (softmax == nullptr || !servesOnly(softmax, node)) continue;
    matcher.replace(*softmax);
    found = true;
  }
  function.sortNodes();
  return found;
}

}  // namespace

Error recognizeAttention(Module& module, const PassOptions& options) {
  bool found = false;
  for (Function& function : module.functions) found |= recognize(function);
  if (!found) return Error::success();
  if (Error error = eliminateDeadCode(module, options)) return error;
  // Layers that share a mask also share the test for hidden rows.
  return mergeDuplicates(module, options);
}

}  // namespace vkc
