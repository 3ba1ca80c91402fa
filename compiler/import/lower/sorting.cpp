// Operators that order an axis. Equal elements keep their order.

#include "compiler/import/lower/sorting.h"

#include "compiler/import/lower/indexing.h"
#include "compiler/import/lower/views.h"

namespace vkc::lowering {
namespace {

/// The part `kept` of the sorted axis: its values, then the positions that they came from.
Results sorted(Builder& b, const Value& x, unsigned axis, bool descending, const Slice& kept) {
  if (x.rank() == 0) return {x, b.full(DType::I64, {}, intLiteral(0))};
  const Value positions = sliceAxis(b, sortedPositions(b, x, axis, descending), axis, kept);
  const Value values = b.map(x.dtype, positions.shape(), [&](const Indices& at) {
    Lookups lookups;
    const IntExpr position = lookups.index(positions.at(at), x.extent(axis));
    return x.at(replaced(at, axis, position), lookups.operands);
  });
  return {values, positions};
}

IntExpr lengthOf(const Value& x, unsigned axis) { return x.rank() == 0 ? 1 : x.extent(axis); }

/// `dim` is the position of the dimension among the arguments; `descending` follows it.
Lowering sort(unsigned dim) {
  return [dim](Builder& b, const Arguments& args) {
    const Value x = args.tensor(0);
    const unsigned axis = args.axis(dim, x.rank());
    return sorted(b, x, axis, args.flag(dim + 1), {0, lengthOf(x, axis)});
  };
}

Results topk(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const IntExpr count = args.size(1);
  const unsigned axis = args.axis(2, x.rank());
  b.require(min(count, lengthOf(x, axis) - count), "k is out of range");
  return sorted(b, x, axis, args.flag(3), {0, count});
}

Results kthValue(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const IntExpr position = args.size(1) - 1;
  const unsigned axis = args.axis(2, x.rank());
  b.require(min(position, lengthOf(x, axis) - 1 - position), "k is out of range");
  Results results = sorted(b, x, axis, false, {position, 1});
  if (!args.flag(3) && x.rank() > 0) {
    for (Item& result : results) result = b.reshape(result.tensor, removed(x.shape(), axis));
  }
  return results;
}

/// The lower median along `axis`, or a NaN if there is one, and its position.
Results medianOf(Builder& b, const Value& x, unsigned axis, const Shape& shape) {
  const IntExpr& length = x.extent(axis);
  b.require(length - 1, "there is no element to choose from");
  const Results order = sorted(b, x, axis, false, {0, length});
  Results results;
  for (const Item& each : order) {
    const Value chosen =
        b.map(each.tensor.dtype, replaced(x.shape(), axis, 1), [&](const Indices& at) {
          const Indices last = replaced(at, axis, length - 1);
          return select(isNan(order[0].tensor.at(last)), each.tensor.at(last),
                        each.tensor.at(replaced(at, axis, floorDiv(length - 1, 2))));
        });
    results.emplace_back(b.reshape(chosen, shape));
  }
  return results;
}

Results median(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  if (!args.has(1) || x.rank() == 0) {
    return medianOf(b, b.reshape(x, {elementCount(x.shape())}), 0, {});
  }
  const unsigned axis = args.axis(1, x.rank());
  return medianOf(b, x, axis,
                  args.flag(2) ? replaced(x.shape(), axis, 1) : removed(x.shape(), axis));
}

/// Counts the boundaries that lie before each value; NaN is the largest.
Results searchSorted(Builder& b, const Arguments& args) {
  const Value boundaries = args.tensor(0);
  const Item values = args.item(1);
  refuseUnless(boundaries.rank() > 0, "the boundaries have no dimension");
  const IntExpr& count = boundaries.shape().back();
  const ScalarType type = std::max({boundaries.type(), values.type(), ScalarType::Int});
  const bool right = args.flag(3) || args.text(4) == "right";
  Value ordered = boundaries;
  if (args.has(5)) {
    b.requireShape(args.tensor(5), boundaries.shape());
    const IndexTensor sorter(b, args.tensor(5), count, IndexTensor::NonNegative);
    ordered = b.map(boundaries.dtype, boundaries.shape(), [&](const Indices& at) {
      return gatherElement(boundaries, boundaries.rank() - 1, sorter, at);
    });
  }
  const auto precedes = [&](const Indices& at, const IntExpr& position, Lookups& lookups) {
    const Indices row = ordered.rank() == 1 ? Indices() : removed(at, ordered.rank() - 1);
    const Expr boundary = convert(ordered.at(joined(row, position), lookups.operands), type);
    const Expr value = values.broadcastAt(at, type);
    return isNan(value) | (right ? boundary <= value : boundary < value);
  };
  return {binarySearch(b, args.resultType(), values.shape(), count, precedes)};
}

}  // namespace

Value sortedPositions(Builder& b, const Value& x, unsigned axis, bool descending) {
  const Expr element = convert(x.at(coordinatesOf(x.shape())), arithmeticType(x.dtype));
  Node node = makeNode(Primitive::Sort, ScalarType::Int, x.shape(), {}, {element});
  node.axes = {axis};
  node.descending = descending;
  return b.add(std::move(node), DType::I64);
}

void addSorting(OperatorTable& table) {
  table.add({"aten.sort"}, sort(1));
  table.add({"aten.sort.stable"}, sort(2));
  table.add({"aten.topk"}, topk);
  table.add({"aten.kthvalue"}, kthValue);
  table.add({"aten.median", "aten.median.dim"}, median);
  table.add({"aten.searchsorted.Tensor", "aten.searchsorted.Scalar"}, searchSorted);
}

}  // namespace vkc::lowering
