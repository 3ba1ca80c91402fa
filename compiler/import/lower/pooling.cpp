// Pooling over the last one, two or three axes, as a reduction over the window.

#include "compiler/import/lower/window.h"
#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

/// An input, and the part of it that each element of the result covers.
struct Pool {
  Value x;
  Shape extents;
  Space space;
  Tap tap;

  Expr element() const {
    const unsigned leading = x.rank() - extents.size();
    return x.at(joined(ArrayRef<IntExpr>(space.outer).take_front(leading), tap.position));
  }
  /// The result's coordinates along the pooled axes.
  ArrayRef<IntExpr> placement() const {
    return ArrayRef<IntExpr>(space.outer).take_back(extents.size());
  }
};

Shape pooledExtents(const Value& x, unsigned rank) {
  refuseUnless(x.rank() >= rank, "the input has too few dimensions");
  return removed(x.shape(), 0, x.rank() - rank);
}

Pool makePool(const Value& x, const Shape& placements, const Shape& windowSize) {
  const unsigned rank = placements.size();
  const Shape extents = pooledExtents(x, rank);
  return {x, extents,
          Space(joined(removed(x.shape(), x.rank() - rank, rank), placements), windowSize)};
}

Pool slidingPool(Builder& b, const Value& x, const Window& window, bool ceilMode) {
  Pool pool =
      makePool(x, window.placements(b, pooledExtents(x, window.rank()), ceilMode), window.size);
  pool.tap = window.reach(pool.placement(), pool.space.inner, pool.extents);
  return pool;
}

/// Placement `i` of `n` over `extent` covers [floor(i * extent / n), ceil((i + 1) * extent / n)).
struct AdaptiveAxis {
  IntExpr extent;
  IntExpr count;

  bool isEven() const { return mod(extent, count) == 0; }
  IntExpr start(const IntExpr& i) const {
    return isEven() ? i * floorDiv(extent, count) : floorDiv(i * extent, count);
  }
  IntExpr length(const IntExpr& i) const {
    return isEven() ? longest() : ceilDiv((i + 1) * extent, count) - start(i);
  }
  IntExpr longest() const {
    return isEven() ? floorDiv(extent, count) : ceilDiv(extent, count) + 1;
  }
};

/// Also gives the number of elements in the window.
std::pair<Pool, IntExpr> adaptivePool(const Arguments& args, unsigned rank) {
  const Value x = args.tensor(0);
  const Shape extents = pooledExtents(x, rank);
  const Shape counts = args.perAxis(1, rank);
  std::vector<AdaptiveAxis> axes;
  Shape longest;
  for (unsigned axis = 0; axis < rank; ++axis) {
    axes.push_back({extents[axis], counts[axis]});
    longest.push_back(axes.back().longest());
  }
  Pool pool = makePool(x, counts, longest);
  pool.tap.isInside = boolLiteral(true);
  IntExpr covered = 1;
  for (unsigned axis = 0; axis < rank; ++axis) {
    const IntExpr length = axes[axis].length(pool.placement()[axis]);
    pool.tap.position.push_back(axes[axis].start(pool.placement()[axis]) + pool.space.inner[axis]);
    pool.tap.isInside = pool.tap.isInside & inRange(pool.space.inner[axis], length);
    covered = covered * length;
  }
  return {pool, covered};
}

Value average(Builder& b, const Pool& pool, const IntExpr& divisor) {
  const ScalarType type = arithmeticType(pool.x.dtype);
  return b.reduce(Combiner::Sum, pool.x.dtype, pool.space,
                  where(pool.tap.isInside, pool.element(), 0),
                  accumulator(type) / convert(indexValue(divisor), type));
}

Results largest(Builder& b, const Pool& pool) {
  const Expr element = convert(pool.element(), arithmeticType(pool.x.dtype));
  const Value values = b.reduce(Combiner::Max, pool.x.dtype, pool.space,
                                select(pool.tap.isInside, element, lowest(pool.x.dtype)));
  // PyTorch gives the last NaN, or else the first maximum: the least of these keys.
  const Expr position = indexValue(flatten(pool.tap.position, pool.extents));
  const Expr isLargest = equal(element, convert(values.at(pool.space.outer), element->type));
  const Expr key = where(isNan(element), ~position, where(isLargest, position, kMaxInt));
  const Expr least = accumulator(ScalarType::Int);
  return {values, b.reduce(Combiner::Min, DType::I64, pool.space,
                           where(pool.tap.isInside, key, kMaxInt), maximum(least, ~least))};
}

Window readWindow(const Arguments& args, unsigned rank) {
  const Shape size = args.perAxis(1, rank);
  return {size, args.perAxis(2, rank, size), args.perAxis(3, rank, {0}), Shape(rank, 1)};
}

Lowering maxPool(unsigned rank) {
  return [rank](Builder& b, const Arguments& args) {
    Window window = readWindow(args, rank);
    window.dilation = args.perAxis(4, rank, {1});
    return largest(b, slidingPool(b, args.tensor(0), window, args.flag(5)));
  };
}

Lowering averagePool(unsigned rank) {
  return [rank](Builder& b, const Arguments& args) -> Results {
    const Window window = readWindow(args, rank);
    const bool ceilMode = args.flag(4);
    const bool countsPadding = !args.has(5) || args.flag(5);
    const Pool pool = slidingPool(b, args.tensor(0), window, ceilMode);
    if (args.has(6)) return {average(b, pool, args.size(6))};
    if (countsPadding && !ceilMode) return {average(b, pool, elementCount(window.size))};
    IntExpr covered = 1;
    for (unsigned axis = 0; axis < rank; ++axis) {
      const IntExpr start = pool.placement()[axis] * window.stride[axis] - window.padding[axis];
      const IntExpr margin = countsPadding ? window.padding[axis] : 0;
      covered = covered *
                (min(start + window.size[axis], pool.extents[axis] + margin) - max(start, -margin));
    }
    return {average(b, pool, covered)};
  };
}

Lowering adaptiveAveragePool(unsigned rank) {
  return [rank](Builder& b, const Arguments& args) -> Results {
    const auto [pool, covered] = adaptivePool(args, rank);
    return {average(b, pool, covered)};
  };
}

Lowering adaptiveMaxPool(unsigned rank) {
  return [rank](Builder& b, const Arguments& args) {
    return largest(b, adaptivePool(args, rank).first);
  };
}

}  // namespace

void addPooling(OperatorTable& table) {
  table.add({"aten.max_pool2d_with_indices"}, maxPool(2));
  table.add({"aten.max_pool3d_with_indices"}, maxPool(3));
  table.add({"aten.avg_pool1d"}, averagePool(1));
  table.add({"aten.avg_pool2d"}, averagePool(2));
  table.add({"aten.avg_pool3d"}, averagePool(3));
  table.add({"aten.adaptive_avg_pool1d"}, adaptiveAveragePool(1));
  table.add({"aten._adaptive_avg_pool2d"}, adaptiveAveragePool(2));
  table.add({"aten._adaptive_avg_pool3d"}, adaptiveAveragePool(3));
  table.add({"aten.adaptive_max_pool2d"}, adaptiveMaxPool(2));
  table.add({"aten.adaptive_max_pool3d"}, adaptiveMaxPool(3));
}

}  // namespace vkc::lowering
