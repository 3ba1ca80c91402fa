// Operators whose result has a size that comes from data. Each counts, has the runtime read the
// count, and then finds by binary search where each element of the result comes from.

#include "compiler/import/lower/selection.h"

#include <cmath>

#include "compiler/import/lower/indexing.h"
#include "compiler/import/lower/sorting.h"

namespace vkc::lowering {
namespace {

Range within(Range range, std::optional<Range> bounds) {
  if (!bounds) return range;
  return {std::clamp(bounds->min, range.min, range.max),
          std::clamp(bounds->max, range.min, range.max)};
}

/// The last of some running totals, or 0 if there is none.
Expr totalOf(const Value& totals) {
  const IntExpr last = totals.extent(0) - 1;
  return select(nonNegative(last), totals.at({last}), intLiteral(0));
}

/// For each of `count` items, the first of the running `totals` that includes it.
Value ownersOf(Builder& b, DType dtype, const Value& totals, const IntExpr& count) {
  return binarySearch(b, dtype, {count}, totals.extent(0),
                      [&](const Indices& at, const IntExpr& position, Lookups& lookups) {
                        return totals.at({position}, lookups.operands) <= indexValue(at[0]);
                      });
}

/// Coordinate `axis` of the element of `shape` at a row-major position.
Expr coordinateAt(const Expr& position, const Shape& shape, unsigned axis) {
  Lookups lookups;
  const IntExpr flat = lookups.index(position, elementCount(shape));
  return indexValue(unflatten(flat, shape)[axis], lookups.operands);
}

Value elementsAt(Builder& b, const Value& x, const Shape& shape, const Value& positions) {
  return b.map(x.dtype, positions.shape(), [&](const Indices& at) {
    Lookups lookups;
    const IntExpr flat = lookups.index(positions.at(at), elementCount(shape));
    return x.at(broadcastIndices(unflatten(flat, shape), x.shape()), lookups.operands);
  });
}

/// A row for each position, or of `filler` where it lies past the end.
Value coordinatesAt(Builder& b, const Value& positions, const Shape& shape,
                    const Expr& filler = {}) {
  const auto rank = static_cast<int64_t>(shape.size());
  return b.map(DType::I64, {positions.extent(0), rank}, [&](const Indices& at) {
    if (isEmpty(shape)) return filler;
    const Expr position = positions.at({at[0]});
    Expr value = coordinateAt(position, shape, 0);
    for (unsigned axis = 1; axis < rank; ++axis) {
      value = select(nonNegative(at[1] - axis), coordinateAt(position, shape, axis), value);
    }
    return filler ? where(position < indexValue(elementCount(shape)), value, filler) : value;
  });
}

Results nonzero(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  return {coordinatesAt(b, truePositions(b, x, args.result().bounds), x.shape())};
}

Results nonzeroStatic(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value positions = ownersOf(b, DType::I32, countTrue(b, x.shape(), x), args.size(1));
  return {coordinatesAt(b, positions, x.shape(), args.number(2, -1).as(ScalarType::Int))};
}

Results maskedSelect(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  Value mask = args.tensor(1);
  const Shape shape = b.broadcast(x.shape(), mask.shape());
  if (shape != mask.shape()) {
    mask = b.map(mask.dtype, shape, [&](const Indices& at) { return mask.broadcastAt(at); });
  }
  return {elementsAt(b, x, shape, truePositions(b, mask, args.result().bounds))};
}

/// Position `i` of the repeats, as many times as it says there.
Results repeatedPositions(Builder& b, const Arguments& args) {
  const Value repeats = args.tensor(0);
  const Space line({repeats.extent(0)});
  const Value ends = b.scan(Combiner::Sum, DType::I64, line, 0, repeats.at(line.outer));
  b.check(
      line.shape, [&](const Indices& at) { return repeats.at(at) < 0; },
      "the repeats must not be negative");
  const IntExpr total = args.has(1)
                            ? args.size(1)
                            : b.sizeFrom(totalOf(ends), within({0, kMaxInt}, args.result().bounds));
  if (args.has(1)) {
    b.check(
        {}, [&](const Indices&) { return notEqual(totalOf(ends), indexValue(total)); },
        "the repeats must add up to output_size");
  }
  // Only a run that fails has a total beyond one word.
  const Value narrow = b.map(DType::I32, line.shape,
                             [&](const Indices& at) { return clamp(ends.at(at), 0, kMaxInt); });
  return {ownersOf(b, repeats.dtype, narrow, total)};
}

/// The runs of equal elements of `x`, flat and in the `order` that is given, if any: their values,
/// the run of each element, and their lengths. Arguments `flags` and the next ask for the last two.
Results runsOf(Builder& b, const Arguments& args, bool sorts, unsigned flags) {
  const Value x = args.tensor(0);
  const IntExpr count = elementCount(x.shape());
  const Value flat = b.reshape(x, {count});
  const Value order = sorts ? sortedPositions(b, flat, 0, /*descending=*/false) : Value();
  const Value line = sorts ? elementsAt(b, flat, flat.shape(), order) : flat;
  const Value isStart = b.map(DType::Bool, {count}, [&](const Indices& at) {
    return nonNegative(-at[0]) | notEqual(line.at(at), line.at({max(at[0] - 1, 0)}));
  });
  const Value starts = truePositions(b, isStart, args.result().bounds);
  Results results = {elementsAt(b, line, line.shape(), starts)};
  // Those that are not asked for have no settled type or shape.
  results.resize(3);

  if (args.flag(flags)) {
    const Value totals = countTrue(b, {count}, isStart);
    Value runs = b.map(DType::I64, {count}, [&](const Indices& at) { return totals.at(at) - 1; });
    if (sorts)
      runs = elementsAt(b, runs, {count}, sortedPositions(b, order, 0, /*descending=*/false));
    results[1] = b.reshape(runs, x.shape());
  }
  if (args.flag(flags + 1)) {
    results[2] = b.map(DType::I64, starts.shape(), [&](const Indices& at) {
      const Expr isLast = nonNegative(at[0] + 1 - starts.extent(0));
      return select(isLast, indexValue(count), starts.at({at[0] + 1})) - starts.at(at);
    });
  }
  return results;
}

/// With a dimension, the operators compare whole slices.
void requireFlat(const Arguments& args, unsigned dim) {
  refuseUnless(!args.has(dim) || args.tensor(0).rank() == 1, "it takes no dim, but for a vector");
}

/// The greatest float that is at most `number`. A float is above one if it is above the other.
double floatBelow(double number) {
  const auto nearest = static_cast<float>(number);
  return nearest > number ? std::nextafter(nearest, -INFINITY) : nearest;
}

/// nms(boxes, scores, threshold, limit?, labels?, least score?). It keeps at most `limit` boxes,
/// none whose score is not above the least, and lets only those of one label suppress each other.
Results suppress(Builder& b, const Arguments& args) {
  const Value scores = args.tensor(1);
  const IntExpr& count = scores.extent(0);
  b.requireShape(args.tensor(0), {count, 4});
  if (isEmpty({count})) return {b.full(DType::I64, {0}, intLiteral(0))};
  refuseUnless(count.max() <= kMaxCandidates, "it may have ", count.max(),
               " boxes, and the limit is ", kMaxCandidates, "; take the best with topk first");
  const Value order = sortedPositions(b, scores, 0, /*descending=*/true);
  const Value boxes = b.map(DType::F32, {count, 4}, [&](const Indices& at) {
    Lookups lookups;
    const IntExpr box = lookups.index(order.at({at[0]}), count);
    return args.tensor(0).at({box, at[1]}, lookups.operands);
  });

  const IntExpr wanted = args.has(3) ? min(count, max(args.bound(3), 0)) : count;
  const Range bounds = within({0, wanted.max()}, args.result().bounds);
  // One place more than the bound shows that it was passed.
  const Space space({min(wanted, bounds.max + 1)}, {count, count});
  const IntExpr& mine = space.inner[0];
  const IntExpr& other = space.inner[1];
  const auto side = [&](const IntExpr& a, const IntExpr& c, int axis) {
    return minimum(boxes.at({a, axis + 2}), boxes.at({c, axis + 2})) -
           maximum(boxes.at({a, axis}), boxes.at({c, axis}));
  };
  const auto area = [&](const IntExpr& box) {
    return (boxes.at({box, 2}) - boxes.at({box, 0})) * (boxes.at({box, 3}) - boxes.at({box, 1}));
  };
  const Expr shared = maximum(side(mine, other, 0), 0) * maximum(side(mine, other, 1), 0);
  const Number threshold = args.number(2);
  Expr excludes = shared / (area(other) + area(mine) - shared) >
                  (threshold.real ? floatLiteral(floatBelow(*threshold.real))
                                  : threshold.as(ScalarType::Float));
  if (args.has(4)) {
    b.requireShape(args.tensor(4), {count});
    const Value labels = elementsAt(b, args.tensor(4), {count}, order);
    excludes = excludes & equal(labels.at({mine}), labels.at({other}));
  }
  const Expr isFaint = args.has(5) ? ~(toFloat(elementsAt(b, scores, {count}, order).at({mine})) >
                                       args.number(5).as(ScalarType::Float))
                                   : boolLiteral(false);
  const Expr operand = select(equal(indexValue(mine), indexValue(other)), isFaint, excludes);
  const Value chosen =
      b.add(makeNode(Primitive::Choose, ScalarType::Int, space.shape, space.innerShape, {operand}),
            DType::I32);

  const Space counting({}, space.shape);
  const Value total = b.reduce(Combiner::Sum, DType::I32, counting, chosen.at(counting.inner) >= 0);
  const Value kept = b.map(DType::I32, {b.sizeFrom(total.at({}), bounds)},
                           [&](const Indices& at) { return chosen.at(at); });
  return {elementsAt(b, order, {count}, kept)};
}

}  // namespace

Value countTrue(Builder& b, const Shape& shape, const Value& mask) {
  const Space flat({elementCount(shape)});
  if (isEmpty(shape)) return b.full(DType::I32, flat.shape, intLiteral(0));
  return b.scan(Combiner::Sum, DType::I32, flat, 0,
                toInt(toBool(mask.broadcastAt(unflatten(flat.outer[0], shape)))));
}

Value truePositions(Builder& b, const Value& mask, std::optional<Range> bounds) {
  if (const Item known = b.regions().remembered(mask.node)) return known.tensor;
  const Value totals = countTrue(b, mask.shape(), mask);
  const IntExpr count = b.sizeFrom(totalOf(totals), within({0, totals.extent(0).max()}, bounds));
  const Value positions = ownersOf(b, DType::I32, totals, count);
  b.regions().remember(mask.node, positions);
  return positions;
}

bool isMask(const Value& index) {
  return index && (index.dtype == DType::Bool || index.dtype == DType::U8);
}

std::vector<Value> withoutMasks(Builder& b, const Value& x, ArrayRef<Value> indices,
                                std::optional<Range> bounds) {
  std::vector<Value> plain;
  for (const Value& index : indices) {
    if (!isMask(index)) {
      plain.push_back(index);
      continue;
    }
    refuseUnless(index.rank() > 0, "a mask must have a dimension");
    const Value positions = truePositions(b, index, bounds);
    for (unsigned axis = 0; axis < index.rank(); ++axis) {
      b.requireEqual(index.extent(axis), x.extent(plain.size()), "a mask's size and the tensor's");
      plain.push_back(b.map(DType::I32, positions.shape(), [&](const Indices& at) {
        return coordinateAt(positions.at(at), index.shape(), axis);
      }));
    }
  }
  return plain;
}

void addSelection(OperatorTable& table) {
  table.add({"aten.nonzero"}, nonzero);
  table.add({"aten.nonzero_static"}, nonzeroStatic);
  table.add({"aten.masked_select"}, maskedSelect);
  table.add({"aten.repeat_interleave.Tensor"}, repeatedPositions,
            "It needs output_size, or a bound on its result from torch._check.");
  table.add({"aten._unique", "aten._unique2"},
            [](Builder& b, const Arguments& args) { return runsOf(b, args, /*sorts=*/true, 2); });
  table.add(
      {"aten.unique_dim"},
      [](Builder& b, const Arguments& args) {
        requireFlat(args, 1);
        return runsOf(b, args, /*sorts=*/true, 3);
      },
      "Only for a vector.");
  table.add(
      {"aten.unique_consecutive"},
      [](Builder& b, const Arguments& args) {
        requireFlat(args, 3);
        return runsOf(b, args, /*sorts=*/false, 1);
      },
      "It takes no dim, but for a vector.");
  table.add({"torchvision.nms", "vkc.nms"}, inFullPrecision(suppress), "At most 100,000 boxes.");
}

}  // namespace vkc::lowering
