// torchvision's operators that sample an image at places which come from data.

#include "compiler/import/lower/resampling.h"
#include "compiler/import/lower/window.h"
#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

/// How one axis of a box is cut into bins, and each bin into samples.
struct BoxAxis {
  Expr start;
  Expr binSize;
  Expr samples;
};

/// `axis` is 0 for the height. A row of `boxes` is an image's number, then x1, y1, x2 and y2.
BoxAxis boxAxis(const Arguments& args, const IntExpr& box, unsigned axis) {
  const bool isAligned = args.flag(6);
  const auto corner = [&](int64_t column) {
    return toFloat(args.tensor(1).at({box, column - axis})) * args.real(2) - (isAligned ? 0.5 : 0);
  };
  const Expr size = corner(4) - corner(2);
  const Expr binSize = (isAligned ? size : maximum(size, 1)) / floatOf(args.size(3 + axis));
  const int64_t ratio = args.integer(5);
  return {corner(2), binSize,
          ratio > 0 ? floatLiteral(static_cast<double>(ratio)) : unary(ExprKind::Ceil, binSize)};
}

Results roiAlign(Builder& b, const Arguments& args) {
  const Value image = args.tensor(0);
  const Value boxes = args.tensor(1);
  refuseUnless(image.rank() == 4 && boxes.rank() == 2, "it needs images and a list of boxes");
  b.requireEqual(boxes.extent(1), 5, "the length of a box and 5");
  const Shape bins = {args.size(3), args.size(4)};
  refuseUnless(bins[0].range().min > 0 && bins[1].range().min > 0, "the result has no bins");
  const auto imageOf = [&](const IntExpr& box) { return toInt(boxes.at({box, 0})); };
  b.check(
      {boxes.extent(0)},
      [&](const Indices& at) {
        return (imageOf(at[0]) < 0) | (imageOf(at[0]) >= indexValue(image.extent(0)));
      },
      "a box's image is out of range");

  Shape mostSamples(2, args.integer(5));
  if (args.integer(5) <= 0) {
    for (unsigned axis = 0; axis < 2; ++axis) {
      mostSamples[axis] = ceilDiv(image.extent(2 + axis) * 3, bins[axis] * 2);
    }
    b.check(
        {boxes.extent(0)},
        [&](const Indices& at) {
          return (boxAxis(args, at[0], 0).samples > floatOf(mostSamples[0])) |
                 (boxAxis(args, at[0], 1).samples > floatOf(mostSamples[1]));
        },
        "a box is over 1.5 times as large as its image; clip it, or give a sampling_ratio");
  }

  const Space space({boxes.extent(0), image.extent(1), bins[0], bins[1]}, mostSamples);
  std::vector<Expr> place;
  Expr isSampled = boolLiteral(true);
  Expr count = floatLiteral(1);
  for (unsigned axis = 0; axis < 2; ++axis) {
    const BoxAxis box = boxAxis(args, space.outer[0], axis);
    const Expr sample = floatOf(space.inner[axis]);
    const Expr size = floatOf(image.extent(2 + axis));
    const Expr position = box.start + floatOf(space.outer[2 + axis]) * box.binSize +
                          (sample + 0.5) * box.binSize / box.samples;
    isSampled = isSampled & (sample < box.samples) & (position >= -1) & (position <= size);
    place.push_back(clamp(position, 0, size - 1));
    count = count * box.samples;
  }
  Lookups lookups;
  const IntExpr number = lookups.index(imageOf(space.outer[0]), image.extent(0));
  const Expr value = sampleBilinear(image, {number, space.outer[1]}, place[0], place[1], lookups);
  return {b.reduce(Combiner::Sum, image.dtype, space, where(isSampled, value, 0),
                   accumulator(ScalarType::Float) / maximum(count, 1))};
}

/// The samples of each window are gathered first, so that what is left is a plain product.
Results deformableConvolution(Builder& b, const Arguments& args) {
  const Value image = args.tensor(0);
  const Value weight = args.tensor(1);
  const Value offsets = args.tensor(2);
  const int64_t groups = args.integer(11);
  const int64_t offsetGroups = args.integer(12);
  refuseUnless(image.rank() == 4 && weight.rank() == 4 && groups > 0 && offsetGroups > 0,
               "the input, the weight and the groups do not agree");
  const auto pairAt = [&](unsigned i) { return Shape{args.size(i), args.size(i + 1)}; };
  const Window window{removed(weight.shape(), 0, 2), pairAt(5), pairAt(7), pairAt(9)};
  const Shape placements = window.placements(b, removed(image.shape(), 0, 2));
  const IntExpr taps = elementCount(window.size);
  const IntExpr& channels = image.extent(1);
  b.requireEqual(channels, weight.extent(1) * groups, "the input's and the weight's channels");
  b.requireShape(offsets, joined({image.extent(0), taps * offsetGroups * 2}, placements));
  const Value mask = args.flag(13) ? args.tensor(3) : Value();
  if (mask) b.requireShape(mask, joined({image.extent(0), taps * offsetGroups}, placements));

  const Shape shape = joined({image.extent(0), channels, taps}, placements);
  const Value samples = b.map(image.dtype, shape, [&](const Indices& at) {
    const IntExpr tap = floorDiv(at[1] * offsetGroups, channels) * taps + at[2];
    const Indices inWindow = unflatten(at[2], window.size);
    const auto place = [&](unsigned axis) {
      return floatOf(at[3 + axis] * window.stride[axis] - window.padding[axis] +
                     inWindow[axis] * window.dilation[axis]) +
             toFloat(offsets.at({at[0], tap * 2 + axis, at[3], at[4]}));
    };
    const Expr value = sampleBilinear(image, {at[0], at[1]}, place(0), place(1));
    return mask ? value * toFloat(mask.at({at[0], tap, at[3], at[4]})) : value;
  });

  const Space space(joined({image.extent(0), weight.extent(0)}, placements),
                    {taps, weight.extent(1)});
  const Indices& at = space.outer;
  const IntExpr group = floorDiv(at[1], floorDiv(weight.extent(0), groups));
  const IntExpr channel = group * weight.extent(1) + space.inner[1];
  return {
      b.contract(image.dtype, space, samples.at({at[0], channel, space.inner[0], at[2], at[3]}),
                 weight.at(joined({at[1], space.inner[1]}, unflatten(space.inner[0], window.size))),
                 accumulator(ScalarType::Float) + args.tensor(4).at({at[1]}))};
}

}  // namespace

void addDetection(OperatorTable& table) {
  table.add({"torchvision.roi_align"}, roiAlign,
            "With no sampling_ratio, a box over 1.5 times as large as its image may fail the run.");
  table.add({"torchvision.deform_conv2d"}, deformableConvolution);
}

}  // namespace vkc::lowering
