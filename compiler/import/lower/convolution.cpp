// Convolution of any rank, as one contraction over the window and then the input channels.

#include "compiler/import/lower/window.h"
#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

Results convolution(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value weight = args.tensor(1);
  const Value bias = args.optionalTensor(2);
  const bool transposed = args.flag(6);
  const int64_t groups = args.integer(8);
  refuseUnless(x.rank() > 2 && weight.rank() == x.rank() && groups > 0,
               "the input, the weight and the groups do not agree");
  const unsigned rank = x.rank() - 2;
  const Shape extents = removed(x.shape(), 0, 2);
  const Window window{removed(weight.shape(), 0, 2), args.perAxis(3, rank, {1}),
                      args.perAxis(4, rank, {0}), args.perAxis(5, rank, {1})};

  // The weight is [out, in / groups, ...], or [in, out / groups, ...] if transposed.
  const IntExpr leadingPerGroup = floorDiv(weight.extent(0), groups);
  const IntExpr inPerGroup = transposed ? leadingPerGroup : weight.extent(1);
  const IntExpr outPerGroup = transposed ? weight.extent(1) : leadingPerGroup;
  b.requireEqual(x.extent(1), inPerGroup * groups, "the input's and the weight's channels");
  Shape shape = {x.extent(0), outPerGroup * groups};
  if (transposed) {
    const Shape extra = args.perAxis(7, rank, {0});
    for (unsigned axis = 0; axis < rank; ++axis) {
      shape.push_back((extents[axis] - 1) * window.stride[axis] - window.padding[axis] * 2 +
                      window.span(axis) + extra[axis]);
      b.require(shape.back(), "the padding is larger than the output");
    }
  } else {
    shape = joined(shape, window.placements(b, extents));
  }

  const Space space(shape, joined(window.size, inPerGroup));
  const IntExpr outChannel = space.outer[1];
  const IntExpr inChannel = floorDiv(outChannel, outPerGroup) * inPerGroup + space.inner.back();
  const Indices position = removed(space.outer, 0, 2);
  const Indices offset = removed(space.inner, rank);
  const Tap tap = transposed ? window.reachedFrom(position, offset, extents)
                             : window.reach(position, offset, extents);
  const Indices channels = transposed ? Indices{inChannel, mod(outChannel, outPerGroup)}
                                      : Indices{outChannel, space.inner.back()};

  const DType dtype = args.resultType();
  const ScalarType type = arithmeticType(dtype);
  const Expr element = convert(x.at(joined({space.outer[0], inChannel}, tap.position)), type);
  Expr result = accumulator(type);
  if (bias) result = result + convert(bias.at({outChannel}), type);
  return {b.contract(dtype, space, where(tap.isInside, element, 0),
                     convert(weight.at(joined(channels, offset)), type), wrapTo(result, dtype))};
}

/// The kernel size, dilation, padding and stride of im2col and col2im.
Window patchWindow(const Arguments& args, unsigned first) {
  return {args.perAxis(first, 2), args.perAxis(first + 3, 2), args.perAxis(first + 2, 2),
          args.perAxis(first + 1, 2)};
}

Results im2col(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  refuseUnless(x.rank() >= 3, "it needs channels, a height and a width");
  const unsigned batchRank = x.rank() - 3;
  const Window window = patchWindow(args, 1);
  const Shape extents = removed(x.shape(), 0, batchRank + 1);
  const Shape placements = window.placements(b, extents);
  const Shape patch = joined(x.extent(batchRank), window.size);
  const Shape shape =
      joined(removed(x.shape(), batchRank, 3), {elementCount(patch), elementCount(placements)});
  return {b.map(x.dtype, shape, [&](const Indices& at) {
    const Indices inPatch = unflatten(at[batchRank], patch);
    const Tap tap = window.reach(unflatten(at.back(), placements), removed(inPatch, 0), extents);
    const Indices channel = joined(removed(at, batchRank, 2), inPatch[0]);
    return where(tap.isInside, x.at(joined(channel, tap.position)), 0);
  })};
}

Results col2im(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  refuseUnless(x.rank() >= 2, "it needs patches and placements");
  const unsigned batchRank = x.rank() - 2;
  const Window window = patchWindow(args, 2);
  const Shape extents = args.perAxis(1, 2);
  const Shape placements = window.placements(b, extents);
  b.requireEqual(x.shape().back(), elementCount(placements), "the numbers of placements");
  const IntExpr channels = floorDiv(x.extent(batchRank), elementCount(window.size));
  const Space space(joined(joined(removed(x.shape(), batchRank, 2), channels), extents),
                    window.size);
  const Tap tap =
      window.reachedFrom(removed(space.outer, 0, batchRank + 1), space.inner, placements);
  const Indices source = {
      flatten(joined(space.outer[batchRank], space.inner), joined(channels, window.size)),
      flatten(tap.position, placements)};
  const Expr element = x.at(joined(removed(space.outer, batchRank, 3), source));
  return {b.reduce(Combiner::Sum, x.dtype, space, where(tap.isInside, element, 0))};
}

}  // namespace

void addConvolution(OperatorTable& table) {
  table.add({"aten.convolution"}, convolution);
  table.add({"aten.im2col"}, im2col);
  table.add({"aten.col2im"}, col2im);
}

}  // namespace vkc::lowering
