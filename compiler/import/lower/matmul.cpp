// Matrix products. Each keeps its batch dimensions, and adds its bias in the result.

#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

using Epilogue = llvm::function_ref<Expr(const Expr& product, const Space& space)>;

/// torch.matmul: a vector has no row or column axis, and the batch axes broadcast.
Value multiply(Builder& b, DType dtype, const Value& left, const Value& right, Epilogue epilogue) {
  refuseUnless(left.rank() > 0 && right.rank() > 0, "a factor has no dimension");
  const bool hasRows = left.rank() > 1;
  const bool hasColumns = right.rank() > 1;
  const ArrayRef<IntExpr> leftShape = left.shape();
  const ArrayRef<IntExpr> rightShape = right.shape();
  const IntExpr& depth = leftShape.back();
  b.requireEqual(depth, right.extent(hasColumns ? right.rank() - 2 : 0), "the inner sizes");

  Shape shape =
      b.broadcast(leftShape.drop_back(hasRows ? 2 : 1), rightShape.drop_back(hasColumns ? 2 : 1));
  const unsigned batchRank = shape.size();
  if (hasRows) shape.push_back(left.extent(left.rank() - 2));
  if (hasColumns) shape.push_back(rightShape.back());
  const Space space(shape, {depth});

  const ArrayRef<IntExpr> outer = space.outer;
  const Indices leftAt = joined(outer.take_front(batchRank + (hasRows ? 1 : 0)), space.inner);
  Indices rightAt = joined(outer.take_front(batchRank), space.inner);
  if (hasColumns) rightAt.push_back(outer.back());
  const ScalarType type = arithmeticType(dtype);
  return b.contract(dtype, space, convert(left.broadcastAt(leftAt), type),
                    convert(right.broadcastAt(rightAt), type),
                    wrapTo(epilogue(accumulator(type), space), dtype));
}

Results matmul(Builder& b, const Arguments& args) {
  return {multiply(b, args.resultType(), args.tensor(0), args.tensor(1),
                   [](const Expr& product, const Space&) { return product; })};
}

/// `alpha * product + beta * addend`, as addmm and its like have their arguments.
auto scaleAndAdd(Builder& b, const Arguments& args) {
  return [&b, addend = args.tensor(0), beta = args.number(3, 1), alpha = args.number(4, 1)](
             const Expr& product, const Space& space) {
    Expr scaled = product * alpha.as(product->type);
    // With a beta of 0, even a NaN in the addend is ignored.
    if (beta.constant() == 0) return scaled;
    b.requireBroadcastsTo(addend.shape(), space.shape);
    return scaled +
           convert(addend.broadcastAt(space.outer), product->type) * beta.as(product->type);
  };
}

Results addmm(Builder& b, const Arguments& args) {
  return {multiply(b, args.resultType(), args.tensor(1), args.tensor(2), scaleAndAdd(b, args))};
}

/// The products are summed over the batch too.
Results addbmm(Builder& b, const Arguments& args) {
  const Value left = args.tensor(1);
  const Value right = args.tensor(2);
  b.requireShape(right, {left.extent(0), left.extent(2), right.extent(2)});
  const Space space({left.extent(1), right.extent(2)}, {left.extent(0), left.extent(2)});
  const DType dtype = args.resultType();
  const ScalarType type = arithmeticType(dtype);
  return {b.contract(dtype, space, convert(left.at(inserted(space.inner, 1, space.outer[0])), type),
                     convert(right.at(joined(space.inner, space.outer[1])), type),
                     wrapTo(scaleAndAdd(b, args)(accumulator(type), space), dtype))};
}

Results linear(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value weight = args.tensor(1);
  const Value bias = args.optionalTensor(2);
  refuseUnless(x.rank() > 0 && weight.rank() > 0, "a factor has no dimension");
  b.requireEqual(x.shape().back(), weight.shape().back(), "the inner sizes");
  const unsigned batchRank = x.rank() - 1;
  const Space space(
      joined(removed(x.shape(), batchRank), removed(weight.shape(), weight.rank() - 1)),
      {weight.shape().back()});
  const ArrayRef<IntExpr> outer = space.outer;
  const DType dtype = args.resultType();
  const ScalarType type = arithmeticType(dtype);
  Expr result = accumulator(type);
  if (bias) {
    b.requireBroadcastsTo(bias.shape(), space.shape);
    result = result + convert(bias.broadcastAt(outer), type);
  }
  return {b.contract(dtype, space,
                     convert(x.at(joined(outer.take_front(batchRank), space.inner)), type),
                     convert(weight.at(joined(outer.drop_front(batchRank), space.inner)), type),
                     wrapTo(result, dtype))};
}

/// The weight is [out, left, right].
Results bilinear(Builder& b, const Arguments& args) {
  const Value left = args.tensor(0);
  const Value right = args.tensor(1);
  const Value weight = args.tensor(2);
  const Value bias = args.optionalTensor(3);
  const Shape batch = removed(left.shape(), left.rank() - 1);
  b.requireShape(left, joined(batch, weight.extent(1)));
  b.requireShape(right, joined(batch, weight.extent(2)));
  const Space space(joined(batch, weight.extent(0)), {weight.extent(1), weight.extent(2)});
  const Indices row = removed(space.outer, batch.size());
  const DType dtype = args.resultType();
  Expr result = accumulator(arithmeticType(dtype));
  if (bias) result = result + bias.at({space.outer.back()});
  return {b.contract(dtype, space,
                     left.at(joined(row, space.inner[0])) * right.at(joined(row, space.inner[1])),
                     weight.at(joined(space.outer.back(), space.inner)), wrapTo(result, dtype))};
}

/// The experts of a mixture. Rows up to each of the ascending `ends` meet one matrix of the weight
/// [groups, depth, columns], so only the chosen matrices are read. Rows past the last end are 0.
Results groupedMatmul(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value weight = args.tensor(1);
  refuseUnless(x.rank() == 2 && weight.rank() == 3 && args.has(2),
               "it takes a matrix, a stack of matrices and the ends of the groups");
  refuseUnless(args.count() <= 3 || !args.has(3), "it takes no bias");
  const Value ends = args.tensor(2);
  const IntExpr& groups = weight.extent(0);
  b.requireShape(ends, {groups});
  b.requireEqual(x.extent(1), weight.extent(1), "the inner sizes");

  const Space rows({x.extent(0)}, {groups});
  const Value groupOf =
      b.reduce(Combiner::Sum, DType::I32, rows, ends.at(rows.inner) <= indexValue(rows.outer[0]));
  const Space space({x.extent(0), weight.extent(2)}, {x.extent(1)});
  const Expr group = groupOf.at({space.outer[0]});
  Lookups lookups;
  const Indices element = {lookups.index(group, groups), space.inner[0], space.outer[1]};
  const Expr product = accumulator(ScalarType::Float);
  return {b.contract(args.resultType(), space, toFloat(x.at({space.outer[0], space.inner[0]})),
                     toFloat(weight.at(element, lookups.operands)),
                     where(group < indexValue(groups), product, 0))};
}

}  // namespace

void addMatmul(OperatorTable& table) {
  table.add({"aten.matmul", "aten.mm", "aten.bmm", "aten.mv", "aten.dot"}, matmul);
  table.add({"aten.addmm", "aten.baddbmm", "aten.addmv"}, addmm);
  table.add({"aten.addbmm"}, addbmm);
  table.add({"aten.linear"}, linear);
  table.add({"aten.bilinear"}, bilinear);
  table.add({"aten._grouped_mm", "transformers.grouped_mm_fallback"}, groupedMatmul,
            "A matrix by a stack of matrices, with no bias.");
}

}  // namespace vkc::lowering
