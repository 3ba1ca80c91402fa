// `vkc.sample_image`, behind vkc.vision.ImageInput: a bilinear resize of a camera's frame, which
// converts only the pixels that it reads. schema/image_header.h says how the frame is found.

#include <cstddef>

#include "compiler/import/operator_table.h"
#include "schema/image_header.h"

namespace vkc::lowering {
namespace {

using vkb::ImageHeader;
using vkb::ImageSample;

/// A position counts pixels with this many bits of fraction. A negative one gives the fill.
constexpr int kFractionBits = 16;
constexpr int64_t kWordBytes = 4;

Expr shiftRight(const Expr& x, const Term& count) { return binary(ExprKind::ShiftRight, x, count); }

class Frame {
 public:
  explicit Frame(const Value& words) : words_(words) {}

  /// For each position along `axis`, each of the two pixels around it and each sample: what that
  /// adds to the sample's offset.
  Value offsets(Builder& b, const Value& positions, unsigned axis) const {
    return b.map(DType::I32, {positions.extent(0), 2, 3}, [&](const Indices& at) {
      const Expr last = words_.at({int64_t{offsetof(ImageHeader, size)} / kWordBytes + axis}) - 1;
      const Expr before = shiftRight(maximum(positions.at({at[0]}), 0), kFractionBits);
      const Expr pixel = minimum(before + indexValue(at[1]), last);
      const Expr offset = shiftRight(pixel + field(at[2], offsetof(ImageSample, phase), axis),
                                     field(at[2], offsetof(ImageSample, shift))) *
                          field(at[2], offsetof(ImageSample, step), axis);
      return axis == 0 ? offset : offset + field(at[2], offsetof(ImageSample, origin));
    });
  }

  /// Red, green or blue of the pixel whose samples are at `offsetOf`.
  Expr color(const IntExpr& channel, llvm::function_ref<Expr(int64_t)> offsetOf) const {
    Expr sum = intLiteral(1 << (vkb::kImageWeightBits - 1));
    for (int64_t sample = 0; sample < 3; ++sample) {
      const Expr level = byteAt(offsetOf(sample)) - field(sample, offsetof(ImageSample, zero));
      sum = sum + (sample == 0 ? maximum(level, 0) : level) *
                      field(sample, offsetof(ImageSample, weight), channel);
    }
    return clamp(shiftRight(sum, vkb::kImageWeightBits), 0, 255);
  }

 private:
  Expr field(const IntExpr& sample, size_t offset, const IntExpr& element = 0) const {
    const auto first = static_cast<int64_t>(offsetof(ImageHeader, samples) + offset) / kWordBytes;
    return words_.at({sample * (int64_t{sizeof(ImageSample)} / kWordBytes) + element + first});
  }

  Expr byteAt(const Expr& offset) const {
    const Expr word = words_.at({IntExpr::lookup(0, words_.extent(0))}, {shiftRight(offset, 2)});
    return shiftRight(word, (offset * 8) & 24) & 255;
  }

  Value words_;
};

/// The share of the pixel before a position, if `tap` is 0, or else of the one after it.
Expr weightOf(const Expr& position, const IntExpr& tap) {
  constexpr int kOne = 1 << kFractionBits;
  const Expr fraction = toFloat(position & (kOne - 1)) * (1.0 / kOne);
  return where(nonNegative(tap - 1), fraction, 1 - fraction);
}

Results sampleImage(Builder& b, const Arguments& args) {
  const Value image = args.tensor(0);
  const Value rows = args.tensor(1);
  const Value columns = args.tensor(2);
  for (const Value& each : {image, rows, columns}) {
    refuseUnless(each.dtype == DType::I32 && each.rank() == 1, "it takes vectors of int32");
  }
  refuseUnless(image.node->primitive == Primitive::Input && isStatic(image.shape()) &&
                   image.extent(0).max() > int64_t{sizeof(ImageHeader)} / kWordBytes,
               "the image must be an input of the model, of a fixed size, from vkc.Frame.pack");
  b.function().inputs[image.node->index].isImage = true;

  const Frame frame(image);
  const Value across = frame.offsets(b, columns, 0);
  const Value down = frame.offsets(b, rows, 1);
  const Space space({3, rows.extent(0), columns.extent(0)}, {2, 2});
  const IntExpr& y = space.outer[1];
  const IntExpr& x = space.outer[2];
  const Indices& tap = space.inner;
  const Expr color = frame.color(space.outer[0], [&](int64_t sample) {
    return down.at({y, tap[0], sample}) + across.at({x, tap[1], sample});
  });
  const Expr weight = weightOf(rows.at({y}), tap[0]) * weightOf(columns.at({x}), tap[1]);
  const Expr isOutside = (rows.at({y}) < 0) | (columns.at({x}) < 0);
  return {b.reduce(Combiner::Sum, DType::F32, space,
                   where(isOutside, args.real(3) / 4, toFloat(color) * weight))};
}

}  // namespace

void addImages(OperatorTable& table) {
  table.add({"vkc.sample_image"}, sampleImage, "The image is an input of the model.");
}

}  // namespace vkc::lowering
