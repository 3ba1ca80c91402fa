// Operators that read at positions which come from data.

#include "compiler/import/lower/indexing.h"
#include "compiler/import/lower/selection.h"

namespace vkc::lowering {
namespace {

/// `x` with `axis` replaced by all the axes of `index`.
Value selectAlong(Builder& b, const Value& x, unsigned axis, const Value& index) {
  const IndexTensor positions(b, index, x.extent(axis), IndexTensor::NonNegative);
  const Shape shape = inserted(removed(x.shape(), axis), axis, index.shape());
  return b.map(x.dtype, shape, [&](const Indices& at) {
    Lookups lookups;
    const IntExpr position = positions.at(ArrayRef<IntExpr>(at).slice(axis, index.rank()), lookups);
    return x.at(inserted(removed(at, axis, index.rank()), axis, position), lookups.operands);
  });
}

Results embedding(Builder& b, const Arguments& args) {
  return {selectAlong(b, args.tensor(0), 0, args.tensor(1))};
}

Results indexSelect(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value result =
      selectAlong(b, b.withAnAxis(x), args.axis(1, x.rank()), b.withAnAxis(args.tensor(2)));
  return {x.rank() == 0 ? b.reshape(result, {}) : result};
}

Results gather(Builder& b, const Arguments& args) {
  const Value x = b.withAnAxis(args.tensor(0));
  const unsigned axis = args.axis(1, x.rank());
  const Value given = args.tensor(2);
  if (isEmpty(given.shape())) return {b.full(x.dtype, given.shape(), intLiteral(0))};
  const Value index = b.withAnAxis(given);
  for (unsigned other = 0; other < x.rank(); ++other) {
    if (other != axis) b.require(x.extent(other) - index.extent(other), "the index is too large");
  }
  const IndexTensor positions(b, index, x.extent(axis), IndexTensor::NonNegative);
  const Value result = b.map(x.dtype, index.shape(), [&](const Indices& at) {
    return gatherElement(x, axis, positions, at);
  });
  return {b.reshape(result, given.shape())};
}

Results index(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const AdvancedIndex selection(b, x,
                                withoutMasks(b, x, args.optionalTensors(1), args.result().bounds));
  return {b.map(x.dtype, selection.shape(),
                [&](const Indices& at) { return selection.elementAt(at); })};
}

enum BagMode : uint8_t { kSum, kMean, kMax };

/// Each bag reduces over all the indices, masked to its own. Only the first result is computed;
/// the others serve the backward pass.
Results embeddingBag(Builder& b, const Arguments& args) {
  const Value table = args.tensor(0);
  const Value indices = args.tensor(1);
  const Value offsets = args.tensor(2);
  const int64_t mode = args.integer(4);
  const Value weights = args.optionalTensor(6);
  const IntExpr total = indices.extent(0);
  const IntExpr starts = offsets.extent(0);
  const IntExpr bags = starts - (args.flag(7) ? 1 : 0);
  const IndexTensor rows(b, indices, table.extent(0), IndexTensor::NonNegative);

  const auto endOf = [&](const IntExpr& bag) {
    return where(nonNegative(starts - 2 - bag), offsets.at({bag + 1}), indexValue(total));
  };
  b.check(
      {starts},
      [&](const Indices& at) {
        return (offsets.at(at) > endOf(at[0])) | notEqual(offsets.at({0}), 0);
      },
      "the offsets must start at 0, and rise to at most the number of indices");
  const auto isMember = [&](const IntExpr& bag, const IntExpr& entry) {
    const Expr position = indexValue(entry);
    return (position >= offsets.at({bag})) & (position < endOf(bag)) &
           notEqual(indices.at({entry}), args.number(8, -1).as(ScalarType::Int));
  };
  const Value members =
      b.map(DType::Bool, {bags, total}, [&](const Indices& at) { return isMember(at[0], at[1]); });
  const Space counting({bags}, {total});
  const Value counts = b.reduce(Combiner::Sum, DType::I32, counting,
                                members.at({counting.outer[0], counting.inner[0]}));
  const Value vectors = b.map(table.dtype, {total, table.extent(1)}, [&](const Indices& at) {
    Lookups lookups;
    const IntExpr row = rows.at({at[0]}, lookups);
    const Expr element = table.at({row, at[1]}, lookups.operands);
    return weights ? element * weights.at({at[0]}) : element;
  });

  const Space space({bags, table.extent(1)}, {total});
  const Expr count = toFloat(counts.at({space.outer[0]}));
  const Expr combined = accumulator(ScalarType::Float);
  const Expr element =
      where(members.at({space.outer[0], space.inner[0]}),
            toFloat(vectors.at({space.inner[0], space.outer[1]})), mode == kMax ? -kInfinity : 0);
  if (mode == kMax) {
    return {b.reduce(Combiner::Max, table.dtype, space, element, where(count > 0, combined, 0))};
  }
  return {b.reduce(Combiner::Sum, table.dtype, space, element,
                   mode == kMean ? combined / maximum(count, 1) : combined)};
}

}  // namespace

void addGather(OperatorTable& table) {
  table.add({"aten.embedding"}, embedding);
  table.add({"aten.index_select"}, indexSelect);
  table.add({"aten.gather"}, gather);
  table.add({"aten.index.Tensor", "aten._unsafe_index.Tensor"}, index);
  table.add({"aten._embedding_bag", "aten._embedding_bag_forward_only"}, embeddingBag,
            "Only the first result. The work grows with the bags times all the indices.");
}

}  // namespace vkc::lowering
