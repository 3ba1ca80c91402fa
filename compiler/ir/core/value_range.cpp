#include "compiler/ir/core/value_range.h"

#include <cmath>
#include <limits>

#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/core/half.h"
#include "compiler/ir/core/operator_range.h"
#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

constexpr double kLargestFloat = std::numeric_limits<float>::max();

ValueRange exactly(double value) {
  if (!std::isfinite(value)) return {0, 0, true, false};
  return {value, value, value == std::trunc(value)};
}

/// How many points a shape has, at its least and its greatest sizes.
ValueRange countRange(ArrayRef<IntExpr> shape) {
  ValueRange count = exactly(1);
  for (const IntExpr& extent : shape) {
    count.min *= static_cast<double>(std::max<int64_t>(extent.range().min, 0));
    count.max *= static_cast<double>(std::max<int64_t>(extent.max(), 0));
  }
  return count;
}

/// The length of the rows of a Normalize, a Scan or a Sort.
double longestRowOf(const Node& node) {
  Shape row;
  for (const unsigned axis : node.axes) row.push_back(node.shape[axis]);
  return std::max(countRange(row).max, 1.0);
}

ValueRange indexRange(const IntExpr& index) {
  if (index.isConstant()) return exactly(static_cast<double>(index.offset()));
  const Range range = index.range();
  return integerRange(static_cast<double>(range.min), static_cast<double>(range.max), 64);
}

ValueRange givenRange(const Node& node) {
  const ValueRange any = ValueRange::of(node.dtype == DType::I64 ? DType::I32 : node.dtype);
  // Quantised weights are many, and use the whole of their type.
  return node.data && bitWidth(node.dtype) > 8 ? ValueRange::of(node.data) : any;
}

}  // namespace

ValueRange ValueRange::of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (dtype == DType::U8) return {0, UINT8_MAX};
  if (scalarTypeOf(dtype) == ScalarType::Int) {
    const double limit = std::ldexp(1.0, static_cast<int>(bitWidth(dtype)) - 1);
    return {-limit, limit - 1};
  }
  const double limit = dtype == DType::F16 ? kLargestF16 : kLargestFloat;
  return {-limit, limit, false, false};
}

ValueRange ValueRange::of(const Tensor& data) {
  ValueRange range{INFINITY, -INFINITY};
  for (int64_t i = 0, count = data.elementCount(); i < count; ++i) {
    const double value = data.get(i);
    if (!std::isfinite(value)) {
      range.finite = false;
      continue;
    }
    range.min = std::min(range.min, value);
    range.max = std::max(range.max, value);
    range.whole = range.whole && value == std::trunc(value);
  }
  if (range.min > range.max) range.min = range.max = 0;
  if (data.dtype() != DType::F64) return range;
  return floatRange(range.min, range.max, range.whole, range.finite);
}

ValueRange join(const ValueRange& a, const ValueRange& b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max), a.whole && b.whole, a.finite && b.finite};
}

std::optional<ScatterUpdate> matchScatterUpdate(const Node& scatter) {
  const Expr& update = scatter.operands[1];
  if (!usesAccumulator(update)) return ScatterUpdate{std::nullopt, update};
  if (update->kind == ExprKind::Accumulator) {
    return ScatterUpdate{Combiner::Sum, literal(update->type, 0)};
  }
  for (const Combiner combiner : {Combiner::Sum, Combiner::Product, Combiner::Max, Combiner::Min}) {
    if (update->kind == operatorOf(combiner) &&
        update->operands[0]->kind == ExprKind::Accumulator &&
        !usesAccumulator(update->operands[1])) {
      return ScatterUpdate{combiner, update->operands[1]};
    }
  }
  return std::nullopt;
}

/// One attempt at the ranges within a node. It is void if it met a source that is not known yet.
class ValueRanges::Inference {
 public:
  Inference(ValueRanges& ranges, const Node& node)
      : ranges_(ranges), node_(node), bits_(integerBitsOf(node)) {
    if (std::exchange(ranges.current_, &node) != &node) ranges.parts_.clear();
  }

  ArrayRef<const Node*> missing() const { return missing_; }

  ValueRange ofNode() {
    if (!node_.isComputed()) return givenRange(node_);
    const ValueRange range = of(node_.result);
    if (node_.result->type != ScalarType::Int) return range;
    const ValueRange any = ValueRange::of(node_.dtype);
    return range.within(any.min, any.max) ? range : any;
  }

  ValueRange of(const Expr& expr) {
    // A test hides what it compares, so that no question leads further back than it must.
    if (expr->kind != ExprKind::Literal && expr->type == ScalarType::Bool) return {0, 1};
    if (const auto known = ranges_.parts_.find(expr.get()); known != ranges_.parts_.end()) {
      return known->second.second;
    }
    const ValueRange range = infer(expr);
    ranges_.parts_[expr.get()] = {expr, range};
    return range;
  }

 private:
  ValueRange infer(const Expr& expr) {
    switch (expr->kind) {
      case ExprKind::Literal:
        return exactly(expr->value);
      case ExprKind::Load:
        return ofSource(*expr->source);
      case ExprKind::Index:
        return indexRange(expr->indices[0]);
      case ExprKind::Accumulator:
        return ofAccumulator(static_cast<size_t>(expr->value));
      case ExprKind::Select:
        return join(of(expr->operands[1]), of(expr->operands[2]));
      default:
        return ofOperator(expr->kind, expr->operands.front(), expr->operands.back());
    }
  }

  ValueRange ofSource(const Node& source) {
    const auto known = ranges_.nodes_.find(&source);
    if (known == ranges_.nodes_.end()) {
      missing_.push_back(&source);
      return {};
    }
    const ValueRange& range = known->second;
    if (source.dtype != DType::F16) return range;
    return rangeOfOperator(ExprKind::RoundToF16, ScalarType::Float, bits_, range, range);
  }

  ValueRange ofOperator(ExprKind op, const Expr& a, const Expr& b) {
    ValueRange range = rangeOfOperator(op, a->type, bits_, of(a), of(b));
    const bool mayWrap = a->type == ScalarType::Int && !range.within(-INT32_MAX, INT32_MAX);
    if (op == ExprKind::Mul && !mayWrap && sameExpr(a, b)) range.min = std::max(range.min, 0.0);
    return range;
  }

  /// `combiner` over `count` values in the range `term`.
  ValueRange combined(Combiner combiner, const ValueRange& term, const ValueRange& count) const {
    const ScalarType type = node_.accumulatorType();
    const auto bounded = [&](double min, double max) {
      return type == ScalarType::Int ? integerRange(min, max, bits_)
                                     : floatRange(min, max, term.whole, term.finite);
    };
    if (combiner == Combiner::Sum) {
      return bounded(std::min(term.min * count.min, term.min * count.max),
                     std::max(term.max * count.min, term.max * count.max));
    }
    if (combiner == Combiner::Product) {
      const double limit = std::pow(std::max(term.magnitude(), 1.0), count.max);
      return bounded(term.min < 0 ? -limit : 0, limit);
    }
    return count.min > 0 ? term : join(term, exactly(identityOf(combiner, type)->value));
  }

  ValueRange ofAccumulator(size_t number) {
    const ArrayRef<Expr> operands = node_.operands;
    const ValueRange count = countRange(node_.inner);
    switch (node_.primitive) {
      case Primitive::Reduce:
        if (findsPosition(node_.combiner)) return {0, std::max(count.max - 1, 0.0)};
        return combined(node_.combiner, of(operands[0]), count);
      case Primitive::Contract:
      case Primitive::Dots:
        return combined(Combiner::Sum,
                        ofOperator(ExprKind::Mul, operands[2 * number], operands[2 * number + 1]),
                        count);
      case Primitive::Scan:
        return combined(node_.combiner, of(operands[0]), {1, longestRowOf(node_)});
      case Primitive::Sort:
        return {0, longestRowOf(node_) - 1};
      case Primitive::Choose:
        return {-1, pointsOf(node_.inner[0]) - 1};
      case Primitive::Normalize:
        return ofNormalized();
      case Primitive::Attention:
        return join(of(operands[2]), {0, 0, false, false});
      default:
        return ofScattered(count.max);
    }
  }

  ValueRange ofNormalized() {
    if (node_.normalizer == Normalizer::Softmax) return {0, 1, false, false};
    const double length = longestRowOf(node_);
    if (node_.normalizer != Normalizer::LogSoftmax) {
      return floatRange(-std::sqrt(length), std::sqrt(length), false, false);
    }
    const ValueRange x = of(node_.operands[0]);
    return floatRange(x.min - x.max - std::log(length), 0, false, false);
  }

  ValueRange ofScattered(double points) {
    const ScalarType type = node_.accumulatorType();
    const std::optional<ScatterUpdate> update = matchScatterUpdate(node_);
    if (!update) return ValueRange::of(type == ScalarType::Float ? DType::F32 : node_.dtype);
    const ValueRange base = of(node_.operands[0]);
    const ValueRange incoming = of(update->incoming);
    if (update->combiner != Combiner::Sum && update->combiner != Combiner::Product) {
      return join(base, incoming);
    }
    const ValueRange total = combined(*update->combiner, incoming, {0, node_.unique ? 1 : points});
    return rangeOfOperator(operatorOf(*update->combiner), type, bits_, base, total);
  }

  ValueRanges& ranges_;
  const Node& node_;
  unsigned bits_;
  std::vector<const Node*> missing_;
};

ValueRange ValueRanges::of(const Node& node) {
  const auto known = nodes_.find(&node);
  return known != nodes_.end() ? known->second : solve(node, {});
}

ValueRange ValueRanges::of(const Expr& expr, const Node& node) { return solve(node, expr); }

/// A model is too deep to recurse over. So a node is tried, then its missing sources, then it
/// again.
ValueRange ValueRanges::solve(const Node& node, const Expr& expr) {
  std::vector<const Node*> pending = {&node};
  while (true) {
    const Node* next = pending.back();
    const bool isAsked = pending.size() == 1;
    if (!isAsked && nodes_.count(next) != 0) {
      pending.pop_back();
      continue;
    }
    Inference inference(*this, *next);
    const ValueRange range = isAsked && expr ? inference.of(expr) : inference.ofNode();
    if (!inference.missing().empty()) {
      parts_.clear();
      llvm::append_range(pending, inference.missing());
      continue;
    }
    if (!isAsked || !expr) nodes_[next] = range;
    if (isAsked) return range;
  }
}

}  // namespace vkc
