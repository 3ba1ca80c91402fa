// Sums, products, extremes, moments, norms and distances.

#include "compiler/import/lower/reduction.h"

#include <numeric>

#include "compiler/import/operator_table.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

Space spaceOf(const Shape& shape, ArrayRef<unsigned> axes, bool keepDims) {
  Shape kept;
  Shape reduced;
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    const bool isReduced = llvm::is_contained(axes, axis);
    if (isReduced) reduced.push_back(shape[axis]);
    if (!isReduced || keepDims) kept.push_back(isReduced ? 1 : shape[axis]);
  }
  return Space(kept, reduced);
}

/// No dimension, or an empty list, means all of them.
Reduction readReduction(const Arguments& args, unsigned dims, bool keepDims) {
  const Value x = args.tensor(0);
  const std::vector<unsigned> axes = args.axes(dims, x.rank());
  return {x.shape(), axes.empty() ? axisRange(0, x.rank()) : axes, keepDims};
}

Reduction overDims(const Arguments& args) { return readReduction(args, 1, args.flag(2)); }

Reduction overAll(const Arguments& args) {
  const Value x = args.tensor(0);
  return {x.shape(), axisRange(0, x.rank()), false};
}

using Axes = Reduction (*)(const Arguments&);

/// PyTorch converts to the result's type before it accumulates.
Expr elementAs(const Value& x, const Indices& at, DType dtype) {
  return convert(x.dtype == dtype ? x.at(at) : castTo(x.at(at), dtype), arithmeticType(dtype));
}

Lowering combine(Combiner combiner, Axes axes) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Reduction over = axes(args);
    const DType dtype = args.resultType();
    const Expr element = elementAs(args.tensor(0), over.source, dtype);
    return {
        b.reduce(combiner, dtype, over.space, element, wrapTo(accumulator(element->type), dtype))};
  };
}

Lowering mean(Axes axes) {
  return [=](Builder& b, const Arguments& args) -> Results {
    return {meanOf(b, args.tensor(0), axes(args), args.resultType())};
  };
}

/// For `any` and `all`, an empty list means no dimension.
Lowering truth(Combiner combiner) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const Reduction over =
        args.has(1) ? Reduction(x.shape(), args.axes(1, x.rank()), args.flag(2)) : overDims(args);
    return {b.reduce(combiner, args.resultType(), over.space, toBool(x.at(over.source)),
                     accumulator(ScalarType::Int) > 0)};
  };
}

Value positionOf(Builder& b, const Arguments& args, Combiner combiner) {
  const Reduction over = overDims(args);
  b.require(elementCount(over.space.innerShape) - 1, "there is no element to choose from");
  return b.reduce(combiner, DType::I64, over.space, args.tensor(0).at(over.source));
}

Lowering position(Combiner combiner) {
  return
      [=](Builder& b, const Arguments& args) -> Results { return {positionOf(b, args, combiner)}; };
}

Lowering extremeAndPosition(Combiner extreme, Combiner where) {
  return [=](Builder& b, const Arguments& args) -> Results {
    return {combine(extreme, overDims)(b, args)[0], positionOf(b, args, where)};
  };
}

/// Argument 2 is the correction, or whether to make the usual one. It also gives the mean.
Results variance(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Reduction over = readReduction(args, 1, args.flag(3));
  const Expr freedom = maximum(over.count() - args.number(2, 1).as(ScalarType::Float), 0);
  const DType dtype = args.resultType();
  const Value mean = meanOf(b, x, over, DType::F32);
  return {spreadOf(b, x, mean, over, dtype, [&](const Expr& sum) { return sum / freedom; }),
          b.map(dtype, mean.shape(), [&](const Indices& at) { return mean.at(at); })};
}

/// The `order`-norm of `element` over the inner axes.
Value normOf(Builder& b, DType dtype, const Space& space, const Expr& element, double order) {
  const Expr total = accumulator(ScalarType::Float);
  const Expr size = abs(element);
  if (order == kInfinity) return b.reduce(Combiner::Max, dtype, space, size, maximum(total, 0));
  if (order == -kInfinity) return b.reduce(Combiner::Min, dtype, space, size);
  if (order == 0) return b.reduce(Combiner::Sum, dtype, space, toFloat(notEqual(element, 0)));
  if (order == 1) return b.reduce(Combiner::Sum, dtype, space, size);
  if (order == 2) return b.reduce(Combiner::Sum, dtype, space, element * element, sqrt(total));
  return b.reduce(Combiner::Sum, dtype, space, binary(ExprKind::Pow, size, order),
                  binary(ExprKind::Pow, total, 1 / order));
}

Results vectorNorm(Builder& b, const Arguments& args) {
  const Reduction over = readReduction(args, 2, args.flag(3));
  return {normOf(b, args.resultType(), over.space, toFloat(args.tensor(0).at(over.source)),
                 args.real(1))};
}

Results distancesBetween(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value y = args.tensor(1);
  refuseUnless(x.rank() >= 2 && y.rank() >= 2, "it needs two matrices");
  b.requireEqual(x.shape().back(), y.shape().back(), "the lengths of the rows");
  const Shape batch =
      b.broadcast(removed(x.shape(), x.rank() - 2, 2), removed(y.shape(), y.rank() - 2, 2));
  const Space space(joined(batch, {x.extent(x.rank() - 2), y.extent(y.rank() - 2)}),
                    {x.shape().back()});
  const Expr difference =
      x.broadcastAt(joined(removed(space.outer, batch.size() + 1), space.inner)) -
      y.broadcastAt(joined(removed(space.outer, batch.size()), space.inner));
  return {normOf(b, args.resultType(), space, toFloat(difference), args.real(2))};
}

/// The distances between rows i < j, in row-major order.
Results distancesWithin(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const IntExpr rows = x.extent(0);
  const IntExpr pairCount = floorDiv(rows * (rows - 1), 2);
  const auto firstPairOf = [&](const auto& row, const auto& count) {
    return row * (count * 2 - row - 1);  // Twice the number of pairs in the rows before.
  };
  const Space search({pairCount}, {rows});
  const IntExpr margin = search.outer[0] * 2 - firstPairOf(search.inner[0], rows);
  const Value first = b.reduce(Combiner::Sum, DType::I32, search, nonNegative(margin),
                               accumulator(ScalarType::Int) - 1);

  const Space space({pairCount}, {x.extent(1)});
  const Expr i = first.at(space.outer);
  const Expr j = indexValue(space.outer[0]) - firstPairOf(i, indexValue(rows)) / 2 + i + 1;
  const auto elementOf = [&](const Expr& row) {
    Lookups lookups;
    const IntExpr index = lookups.index(row, rows);
    return toFloat(x.at({index, space.inner[0]}, lookups.operands));
  };
  return {normOf(b, args.resultType(), space, elementOf(i) - elementOf(j), args.real(1))};
}

/// Equal bins from argument 2 to argument 3, or over all the elements if those are equal.
Results histogram(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const IntExpr bins = args.size(1);
  b.require(bins - 1, "there must be a bin");
  Expr low = args.number(2).as(ScalarType::Float);
  Expr high = args.number(3).as(ScalarType::Float);
  if (args.real(2) == args.real(3)) {
    const Space all({}, x.shape());
    low = b.reduce(Combiner::Min, DType::F32, all, toFloat(x.at(all.inner))).at({});
    high = b.reduce(Combiner::Max, DType::F32, all, toFloat(x.at(all.inner))).at({});
    const Expr margin = toFloat(equal(low, high));
    low = low - margin;
    high = high + margin;
  }
  const Value chosen = b.map(DType::I32, x.shape(), [&](const Indices& at) {
    const Expr value = toFloat(x.at(at));
    const Expr bin =
        minimum(toInt((value - low) * floatOf(bins) / (high - low)), indexValue(bins - 1));
    return where((value >= low) & (value <= high), bin, -1);
  });
  const Space space({bins}, x.shape());
  return {b.reduce(Combiner::Sum, args.resultType(), space,
                   equal(chosen.at(space.inner), indexValue(space.outer[0])))};
}

Lowering cumulative(Combiner combiner) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const unsigned axis = args.axis(1, x.rank());
    const DType dtype = args.resultType();
    const Space space(x.shape());
    const Expr element = elementAs(x, space.outer, dtype);
    const Value running = b.scan(combiner, dtype, space, axis, element);
    if (combiner == Combiner::Sum || combiner == Combiner::Product) return {running};
    // The position is the last at which the running extreme was met.
    const Expr isMet = equal(x.at(space.outer), running.at(space.outer)) | isNan(element);
    const Expr position = indexValue(x.rank() == 0 ? 0 : space.outer[axis]);
    return {running, b.scan(Combiner::Max, DType::I64, space, axis, where(isMet, position, 0))};
  };
}

}  // namespace

Reduction::Reduction(const Shape& shape, ArrayRef<unsigned> axes, bool keepDims)
    : space(spaceOf(shape, axes, keepDims)) {
  unsigned nextOuter = 0;
  unsigned nextInner = 0;
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    const bool isReduced = llvm::is_contained(axes, axis);
    source.push_back(isReduced ? space.inner[nextInner++] : space.outer[nextOuter]);
    if (!isReduced || keepDims) ++nextOuter;
  }
}

std::vector<unsigned> axisRange(unsigned first, unsigned end) {
  std::vector<unsigned> axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value meanOf(Builder& b, const Value& x, const Reduction& over, DType dtype) {
  return b.reduce(Combiner::Sum, dtype, over.space, toFloat(x.at(over.source)),
                  accumulator(ScalarType::Float) / over.count());
}

Value spreadOf(Builder& b, const Value& x, const Value& mean, const Reduction& over, DType dtype,
               llvm::function_ref<Expr(const Expr&)> finish) {
  const Expr distance = toFloat(x.at(over.source)) - mean.at(over.space.outer);
  return b.reduce(Combiner::Sum, dtype, over.space, distance * distance,
                  finish(accumulator(ScalarType::Float)));
}

void addReduction(OperatorTable& table) {
  table.add({"aten.sum"}, combine(Combiner::Sum, overAll));
  table.add({"aten.sum.dim_IntList"}, combine(Combiner::Sum, overDims));
  table.add({"aten.prod"}, combine(Combiner::Product, overAll));
  table.add({"aten.prod.dim_int"}, combine(Combiner::Product, overDims));
  table.add({"aten.amax", "aten.max"}, combine(Combiner::Max, overDims));
  table.add({"aten.amin", "aten.min"}, combine(Combiner::Min, overDims));
  table.add({"aten.mean"}, mean(overAll));
  table.add({"aten.mean.dim"}, mean(overDims));
  table.add({"aten.any", "aten.any.dim", "aten.any.dims"}, truth(Combiner::Max));
  table.add({"aten.all", "aten.all.dim", "aten.all.dims", "aten._is_all_true"},
            truth(Combiner::Min));
  table.add({"aten.argmax"}, position(Combiner::ArgMax));
  table.add({"aten.argmin"}, position(Combiner::ArgMin));
  table.add({"aten.max.dim"}, extremeAndPosition(Combiner::Max, Combiner::ArgMax));
  table.add({"aten.min.dim"}, extremeAndPosition(Combiner::Min, Combiner::ArgMin));
  table.add({"aten.var.correction", "aten.var.dim", "aten.var_mean.correction"}, variance);
  table.add({"aten.linalg_vector_norm"}, vectorNorm);
  table.add({"aten._cdist_forward"}, distancesBetween);
  table.add({"aten._pdist_forward"}, distancesWithin);
  table.add({"aten.histc"}, histogram);
  table.add({"aten.cumsum"}, cumulative(Combiner::Sum));
  table.add({"aten.cumprod"}, cumulative(Combiner::Product));
  table.add({"aten.cummax"}, cumulative(Combiner::Max));
  table.add({"aten.cummin"}, cumulative(Combiner::Min));
}

}  // namespace vkc::lowering
