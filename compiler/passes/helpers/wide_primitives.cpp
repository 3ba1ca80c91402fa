#include "compiler/passes/helpers/wide_primitives.h"

#include <cmath>

#include "compiler/ir/core/combiner.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/support/error.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

/// The most terms that reach one element.
int64_t termCountOf(const Node& node) {
  if (node.primitive == Primitive::Scan) return node.shape[node.axes[0]].max();
  return node.unique ? 1 : elementCount(node.inner).max();
}

}  // namespace

Node* WidePrimitives::add(Node node) {
  node.origins = node_.origins;
  return function_.add(std::move(node));
}

Node* WidePrimitives::store(const Expr& value) { return add(makeMap(node_.shape, value)); }

void WidePrimitives::check(const Expr& fault, llvm::StringRef message) {
  Node any = makeMap({}, fault);
  if (!node_.shape.empty()) {
    any = makeNode(Primitive::Reduce, ScalarType::Int, {}, node_.shape,
                   {convert(fault, ScalarType::Int)});
    any.combiner = Combiner::Max;
    any.result = apply(ExprKind::Lt, {intLiteral(0), any.result});
    any.dtype = DType::Bool;
  }
  const Origin* origin = node_.origins.empty() ? nullptr : node_.origins.back();
  const std::string place = origin == nullptr
                                ? ""
                                : concat(" (", origin->op, origin->sourceLine.empty() ? "" : " at ",
                                         origin->sourceLine, ")");
  function_.checks.push_back({add(std::move(any)), concat(message, place)});
}

Expr WidePrimitives::scatter(const Expr& start, const Expr& update) {
  const Expr target = load(store(start), target_->indices, target_->operands);
  Node node = makeNode(Primitive::Scatter, start->type, node_.shape, node_.inner, {target, update});
  node.unique = node_.unique;
  return loadInPlace(add(std::move(node)));
}

Expr WidePrimitives::combineWord(Combiner combiner, const Expr& term) {
  if (node_.primitive == Primitive::Scatter) {
    return scatter(identityOf(combiner, term->type),
                   apply(operatorOf(combiner), {accumulator(term->type), term}));
  }
  Node node = makeNode(node_.primitive, term->type, node_.shape, node_.inner, {term});
  node.combiner = combiner;
  node.axes = node_.axes;
  return loadInPlace(add(std::move(node)));
}

Expr WidePrimitives::besideTerm(const Expr& combined) const {
  return target_ ? reindex(combined, target_->indices, target_->operands) : combined;
}

Expr WidePrimitives::gather(const Expr& value, const Expr& position) {
  Indices at = coordinatesOf(node_.shape);
  const unsigned axis = node_.axes[0];
  at[axis] = IntExpr::lookup(0, node_.shape[axis]);
  return load(store(value), at, {position});
}

Expr WidePrimitives::sortWord(const Expr& key, bool descending) {
  Node node = makeNode(Primitive::Sort, ScalarType::Int, node_.shape, {}, {key});
  node.axes = node_.axes;
  node.descending = descending;
  return loadInPlace(add(std::move(node)));
}

/// Sorts are stable, so the one by the high words keeps the order of the low ones among equals.
Expr WidePrimitives::sort(const Wide& key, bool descending) {
  const Expr byLow = sortWord(unsignedOrder(key.low), descending);
  return gather(byLow, sortWord(gather(key.highWord(), byLow), descending));
}

/// The terms without their low bits make a smaller sum. What those bits add to it is under 2^32, so
/// it is known from the sum of the low words, however that wraps.
Wide WidePrimitives::sum(const Wide& term, const ValueRange& range) {
  const Expr low = combineWord(Combiner::Sum, term.low);
  const int64_t count = std::max<int64_t>(termCountOf(node_), 2);
  const auto terms = static_cast<double>(count);
  if (ValueRange{range.min * terms, range.max * terms}.fitsInt32()) return {low};

  const int dropped = std::max(32 - static_cast<int>(llvm::Log2_64_Ceil(count)), 1);
  const Wide distance = Wide::of(dropped);
  const ValueRange upperRange{std::floor(std::ldexp(range.min, -dropped)),
                              std::floor(std::ldexp(range.max, -dropped))};
  const Wide upperTerm = term.high ? applyWide(ExprKind::ShiftRight, term, distance)
                                   : Wide{apply(ExprKind::ShiftRight, {term.low, distance.low})};
  const Wide upper = applyWide(ExprKind::ShiftLeft, sum(upperTerm, upperRange), distance);
  return {low, applyWide(ExprKind::Add, upper, {low - upper.low, intLiteral(0)}).high};
}

/// The low word is exact, and the product of floats tells the high word while its error is well
/// under 2^31.
Wide WidePrimitives::product(const Wide& term) {
  const Expr low = combineWord(Combiner::Product, term.low);
  const Expr estimate = combineWord(Combiner::Product, term.asFloat());
  check(apply(ExprKind::Le, {floatLiteral(0x1p46), apply(ExprKind::Abs, {estimate})}),
        "an int64 result does not fit in the 32 bits that the GPU computes with, nor in the 46 "
        "that a product of many factors may have; multiply floats instead");
  const Expr words = (estimate - convert(low, ScalarType::Float)) * floatLiteral(0x1p-32);
  return {low, convert(apply(ExprKind::Round, {words}), ScalarType::Int) + Wide{low}.highWord()};
}

/// The extreme of the high words, then that of the low words which go with it.
Wide WidePrimitives::extreme(Combiner combiner, const Wide& term) {
  const Expr high = combineWord(combiner, term.highWord());
  const Expr candidate = select(apply(ExprKind::Eq, {term.highWord(), besideTerm(high)}),
                                unsignedOrder(term.low), identityOf(combiner, ScalarType::Int));
  return {unsignedOrder(combineWord(combiner, candidate)), high};
}

/// The running extreme of the terms' ranks is the rank of their running extreme.
Wide WidePrimitives::runningExtreme(Combiner combiner, const Wide& term) {
  const Expr order = sort(term, false);
  const Expr position = gather(order, combineWord(combiner, sortWord(order, false)));
  return {gather(term.low, position), gather(term.highWord(), position)};
}

Wide WidePrimitives::combine(Combiner combiner, const Wide& term, const ValueRange& range) {
  if (combiner == Combiner::Sum) return sum(term, range);
  if (combiner == Combiner::Product) return product(term);
  if (node_.primitive == Primitive::Scan) return runningExtreme(combiner, term);
  const Wide best =
      extreme(operatorOf(combiner) == ExprKind::Max ? Combiner::Max : Combiner::Min, term);
  if (!findsPosition(combiner)) return best;
  const Expr isBest = compareWide(ExprKind::Eq, term, best);
  return {combineWord(Combiner::ArgMax, convert(isBest, ScalarType::Int))};
}

}  // namespace vkc
