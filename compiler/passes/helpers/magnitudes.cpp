// The samples show only the results of the source's operators. What lies inside one, and what a
// pass has made since, is estimated from those, as if its terms were independent.
#include "compiler/passes/helpers/magnitudes.h"

#include <cmath>

#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/half_limits.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

using Estimate = std::optional<Statistics>;

/// Range analysis would read a larger constant again, to learn no more than its sign.
constexpr int64_t kLargestReadConstant = 1 << 16;

Estimate exactly(double size) {
  if (size == 0 || !std::isfinite(size)) return std::nullopt;
  return Statistics{.largest = size, .rms = size, .least = size};
}

Estimate productOf(const Estimate& a, const Estimate& b) {
  if (!a || !b) return std::nullopt;
  return Statistics{.largest = a->largest * b->largest,
                    .rms = a->rms * b->rms,
                    .least = a->least * b->least,
                    .density = a->density * b->density};
}

Estimate reciprocalOf(const Estimate& a) {
  if (!a || a->least == 0) return std::nullopt;
  return Statistics{.largest = 1 / a->least, .rms = 1 / a->rms, .least = 1 / a->largest};
}

/// Of a value that is one of the two, or their sum.
Magnitude eitherOf(const Magnitude& a, const Magnitude& b, bool isSum = false) {
  Magnitude both{.unbounded = a.unbounded || b.unbounded,
                 .shrunk = a.shrunk && b.shrunk,
                 .integers = std::max(a.integers, b.integers)};
  if (!a.seen || !b.seen) return both;
  both.seen = join(*a.seen, *b.seen);
  both.seen->rms = isSum ? std::hypot(a.rms(), b.rms()) : std::max(a.rms(), b.rms());
  if (isSum) both.seen->largest = a.seen->largest + b.seen->largest;
  return both;
}

bool isFixed(const Expr& expr) {
  return expr->kind == ExprKind::Literal || (expr->source != nullptr && expr->source->data);
}

/// A literal that adds nothing to the finite size of what it is added to or chosen beside.
bool isBlank(const Expr& expr) {
  return expr->kind == ExprKind::Literal && (expr->value == 0 || !std::isfinite(expr->value));
}

/// The integers that `term` brings to its product with `factor`.
double integersIn(const Magnitude& term, const Magnitude& factor, bool factorIsFixed) {
  if (!factor.seen) return 0;
  if (factorIsFixed) return term.integers * factor.seen->largest;
  // Labels times the size of an image are offsets, but a mask times an activation is not.
  const bool areOffsets = term.seen && term.seen->largest > 1 &&
                          term.seen->largest * factor.seen->largest > kLargestExactInteger / 4;
  return areOffsets ? term.integers : 0;
}

Magnitude productOf(const Magnitude& a, bool aIsFixed, const Magnitude& b, bool bIsFixed) {
  const auto isTiny = [](const Magnitude& factor) {
    return factor.shrunk || (factor.seen && factor.seen->largest < kLeastNormalF16);
  };
  Magnitude product{.seen = productOf(a.seen, b.seen),
                    .unbounded = a.unbounded || b.unbounded,
                    .integers = std::max(aIsFixed ? 0 : integersIn(a, b, bIsFixed),
                                         bIsFixed ? 0 : integersIn(b, a, aIsFixed))};
  product.shrunk = !product.seen && (isTiny(a) || isTiny(b));
  return product;
}

/// Of the sum of terms like `term`, over the extents that `node` combines.
Magnitude sumOf(Magnitude term, const Node& node) {
  const Shape extents = combinedExtents(node);
  const double count = std::max(pointsOf(extents), 1.0);
  // The samples may have had few terms where a run has many. A mean has divided that away.
  const bool mayHaveMore = !isStatic(extents) || node.primitive == Primitive::Scatter;
  const bool isBare = node.result->kind == ExprKind::Accumulator;
  term.unbounded |= mayHaveMore && isBare && count * term.rms() > kLargestF16;
  term.integers *= count;
  if (term.seen) {
    const double usual = term.rms() * std::sqrt(std::max(count * term.seen->density, 1.0));
    term.seen = {.largest = term.seen->largest + usual, .rms = usual};
  }
  return term;
}

}  // namespace

Shape combinedExtents(const Node& node) {
  Shape extents = node.inner;
  for (const unsigned axis : node.axes) extents.push_back(node.shape[axis]);
  return extents;
}

bool accumulates(const Node& node) {
  if (node.primitive == Primitive::Scan) {
    return node.combiner == Combiner::Sum || node.combiner == Combiner::Product;
  }
  if (node.primitive != Primitive::Scatter) return false;
  const std::optional<ScatterUpdate> update = matchScatterUpdate(node);
  return !update || update->combiner == Combiner::Sum || update->combiner == Combiner::Product;
}

Magnitudes::Magnitudes(const Function& function, const Feedback& feedback) {
  for (const Node* node : function.nodes()) {
    const Estimate& values = node->evidence.values;
    if (node->data && values && node->data.elementCount() > kLargestReadConstant) {
      ranges_.assume(*node, {-values->largest, values->largest, values->whole, false});
    }
    const bool isFloat = scalarTypeOf(node->dtype) == ScalarType::Float;
    nodes_.push_back(isFloat ? ofNode(*node, feedback) : Magnitude());
  }
}

Magnitude Magnitudes::ofNode(const Node& node, const Feedback& feedback) {
  Magnitude magnitude = node.isComputed() ? of(node.result, node) : Magnitude();
  const Estimate& values = node.evidence.values;
  if (values && values->rms > 0) {
    magnitude.seen = values;
    magnitude.shrunk = false;
  }
  const ValueRange range = proved(node);
  const double bound = range.magnitude();
  if (node.data || feedback.undamped.contains(&node)) magnitude.unbounded = true;
  magnitude.unbounded &= bound > kLargestF16;

  // A proof that reaches back to a floating input bounds nothing, so there the samples must do.
  const bool isBounded = bound <= 0x1p64;
  if (range.whole && (isBounded || !values)) {
    magnitude.integers = bound;
  } else if (values && values->whole && values->largest > 1) {
    magnitude.integers = std::max(magnitude.integers, values->largest * kHeadroom);
  }
  magnitude.integers = std::min(magnitude.integers, bound);
  return magnitude;
}

Magnitude Magnitudes::of(const Expr& expr, const Node& node) {
  if (expr->type != ScalarType::Float) return {};
  if (expr->kind == ExprKind::Load) return of(*expr->source);
  if (expr->kind == ExprKind::Literal) {
    const Estimate seen = exactly(std::abs(expr->value));
    return {.seen = seen, .unbounded = seen && seen->largest > kLargestF16};
  }
  const std::pair key(&node, expr.get());
  if (const auto known = parts_.find(key); known != parts_.end()) return known->second;
  Magnitude magnitude =
      expr->kind == ExprKind::Accumulator ? ofAccumulator(node) : ofOperator(expr, node);
  magnitude.unbounded = magnitude.unbounded && proved(expr, node).magnitude() > kLargestF16;
  return parts_[key] = magnitude;
}

Magnitude Magnitudes::ofOperator(const Expr& expr, const Node& node) {
  const ArrayRef<Expr> sides = ArrayRef(expr->operands).take_back(2);
  const Magnitude a = of(sides.front(), node);
  const Magnitude b = of(sides.back(), node);
  switch (expr->kind) {
    case ExprKind::ToFloat: {
      const double bound = proved(expr, node).magnitude();
      // Integers of a narrow type, such as quantised values, are spread over its range.
      const bool isNarrow = bound > 0 && bound <= UINT16_MAX;
      const Statistics spread{.largest = bound, .rms = std::max(bound / 4, 1.0), .least = 1};
      return {.seen = isNarrow ? Estimate(spread) : std::nullopt, .integers = bound};
    }
    case ExprKind::Neg:
    case ExprKind::Abs:
    case ExprKind::RoundToF16:
    case ExprKind::RoundToBF16:
      return a;
    case ExprKind::Min:
    case ExprKind::Max:
      // A limit that is far away, as in a clamp to 1e9, is not a value.
      if (sides[1]->kind == ExprKind::Literal &&
          (sides[1]->value > 0) == (expr->kind == ExprKind::Min)) {
        return a;
      }
      [[fallthrough]];
    case ExprKind::Select:
    case ExprKind::Add:
    case ExprKind::Sub:
      if (isBlank(sides[0]) || isBlank(sides[1])) return isBlank(sides[0]) ? b : a;
      return eitherOf(a, b, expr->kind == ExprKind::Add || expr->kind == ExprKind::Sub);
    case ExprKind::Mul:
      return productOf(a, isFixed(sides[0]), b, isFixed(sides[1]));
    case ExprKind::Div:
      return productOf(a, isFixed(sides[0]), {.seen = reciprocalOf(b.seen)}, isFixed(sides[1]));
    default:
      return {.unbounded = a.unbounded || b.unbounded};
  }
}

Magnitude Magnitudes::ofAccumulator(const Node& node) {
  const auto operand = [&](size_t i) { return of(node.operands[i], node); };
  switch (node.primitive) {
    case Primitive::Reduce:
    case Primitive::Scan:
      if (node.combiner == Combiner::Product) return {.unbounded = operand(0).unbounded};
      return node.combiner == Combiner::Sum ? sumOf(operand(0), node) : operand(0);
    case Primitive::Contract:
      // Layers would hand a doubt on to the model's end, so here the samples are believed.
      return sumOf({.seen = productOf(operand(0).seen, operand(1).seen)}, node);
    case Primitive::Attention:
      return {.seen = operand(2).seen};
    case Primitive::Scatter: {
      const std::optional<ScatterUpdate> update = matchScatterUpdate(node);
      if (!update) return {};
      Magnitude incoming = of(update->incoming, node);
      if (accumulates(node) && !node.unique) incoming = sumOf(incoming, node);
      Magnitude both = eitherOf(operand(0), incoming);
      // The tensor that is written to is often empty.
      if (!both.seen && !accumulates(node)) both.seen = incoming.seen;
      return both;
    }
    case Primitive::Normalize:
      if (node.normalizer == Normalizer::Softmax || node.normalizer == Normalizer::LogSoftmax) {
        return {.unbounded = operand(0).unbounded};
      }
      return {.seen = Statistics{.largest = std::sqrt(pointsOf(combinedExtents(node))), .rms = 1}};
    default:
      return {};
  }
}

}  // namespace vkc
