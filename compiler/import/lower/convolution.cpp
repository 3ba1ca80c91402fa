// Convolution of any rank, as one contraction over the window and then the input channels.

#include "compiler/import/lower/window.h"
#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

class Convolution {
 public:
  Convolution(Builder& b, const Arguments& args)
      : b_(b),
        x_(args.tensor(0)),
        weight_(args.tensor(1)),
        bias_(args.optionalTensor(2)),
        dtype_(args.resultType()),
        transposed_(args.flag(6)) {
    const int64_t groups = args.integer(8);
    refuseUnless(x_.rank() > 2 && weight_.rank() == x_.rank() && groups > 0,
                 "the input, the weight and the groups do not agree");
    const unsigned rank = x_.rank() - 2;
    extents_ = removed(x_.shape(), 0, 2);
    window_ = {removed(weight_.shape(), 0, 2), args.perAxis(3, rank, {1}),
               args.perAxis(4, rank, {0}), args.perAxis(5, rank, {1})};

    // The weight is [out, in / groups, ...], or [in, out / groups, ...] if transposed.
    const IntExpr leadingPerGroup = floorDiv(weight_.extent(0), groups);
    inPerGroup_ = transposed_ ? leadingPerGroup : weight_.extent(1);
    outPerGroup_ = transposed_ ? weight_.extent(1) : leadingPerGroup;
    b.requireEqual(x_.extent(1), inPerGroup_ * groups, "the input's and the weight's channels");
    shape_ = {x_.extent(0), outPerGroup_ * groups};
    if (!transposed_) {
      shape_ = joined(shape_, window_.placements(b, extents_));
      return;
    }
    const Shape extra = args.perAxis(7, rank, {0});
    for (unsigned axis = 0; axis < rank; ++axis) {
      shape_.push_back((extents_[axis] - 1) * window_.stride[axis] - window_.padding[axis] * 2 +
                       window_.span(axis) + extra[axis]);
      b.require(shape_.back(), "the padding is larger than the output");
    }
  }

  Value lower() {
    if (transposed_) return interleavePhases({});
    const Space space(shape_, joined(window_.size, inPerGroup_));
    const Indices offset = removed(space.inner, window_.rank());
    return contract(space, window_.reach(removed(space.outer, 0, 2), offset, extents_), offset);
  }

 private:
  /// The phases along one axis from `first` on, which all have the same number of taps.
  struct Phases {
    int64_t first = 0;
    int64_t count = 0;
    IntExpr taps;
  };

  Value contract(const Space& space, const Tap& tap, const Indices& offset) const {
    const IntExpr outChannel = space.outer[1];
    const IntExpr inChannel = floorDiv(outChannel, outPerGroup_) * inPerGroup_ + space.inner.back();
    const Indices channels = transposed_ ? Indices{inChannel, mod(outChannel, outPerGroup_)}
                                         : Indices{outChannel, space.inner.back()};
    const ScalarType type = arithmeticType(dtype_);
    const Expr element = convert(x_.at(joined({space.outer[0], inChannel}, tap.position)), type);
    Expr result = accumulator(type);
    if (bias_) result = result + convert(bias_.at({outChannel}), type);
    return b_.contract(dtype_, space, where(tap.isInside, element, 0),
                       convert(weight_.at(joined(channels, offset)), type), wrapTo(result, dtype_));
  }

  /// [batch, channels], then [periods, phases] for each axis of `chosen`, then the other axes.
  Shape shapeOf(ArrayRef<Phases> chosen) const {
    Shape shape = {shape_[0], shape_[1]};
    for (unsigned axis = 0; axis < chosen.size(); ++axis) {
      shape = joined(shape, {ceilDiv(shape_[axis + 2], window_.period(axis)), chosen[axis].count});
    }
    return joined(shape, removed(shape_, 0, chosen.size() + 2));
  }

  /// Each phase of a transposed convolution is a plain one with a few of the taps. If all have
  /// equally many they are in the order of their positions, and the result is a mere reshape.
  Value convolvePhases(ArrayRef<Phases> chosen) const {
    Shape taps;
    for (const Phases& phases : chosen) taps.push_back(phases.taps);
    const Space space(shapeOf(chosen), joined(taps, inPerGroup_));
    Indices position;
    for (unsigned axis = 0; axis < chosen.size(); ++axis) {
      const int64_t period = window_.period(axis);
      IntExpr within = space.outer[2 * axis + 3];
      if (chosen[axis].count != period) {
        within = mod((within + chosen[axis].first) * window_.dilation[axis] - window_.padding[axis],
                     period);
      }
      position.push_back(space.outer[2 * axis + 2] * period + within);
    }
    const Indices steps = removed(space.inner, window_.rank());
    return contract(space, window_.reachedFrom(position, steps, extents_),
                    window_.offsetsAt(position, steps));
  }

  /// A tensor of `shapeOf(chosen)`.
  Value interleavePhases(std::vector<Phases> chosen) const {
    const unsigned axis = chosen.size();
    if (axis == window_.rank()) return convolvePhases(chosen);
    const Shape shape = shapeOf(chosen);
    const int64_t period = window_.period(axis);
    const IntExpr taps = floorDiv(window_.size[axis], period);
    // If the stride does not divide the window, the first phases have one more tap.
    const int64_t longer = mod(window_.size[axis], period).offset();
    chosen.push_back({longer, period - longer, taps});
    const Value rest = interleavePhases(chosen);
    chosen.back() = {0, longer, taps + 1};
    const Value first = longer == 0 ? Value() : interleavePhases(chosen);
    return b_.map(dtype_, shape, [&](const Indices& at) {
      const unsigned place = 2 * axis + 2;
      const auto read = [&](const Value& part, const IntExpr& phase) {
        return part.at(inserted(removed(at, place), place, {floorDiv(at[place], period), phase}));
      };
      if (!first) return read(rest, mod(at[place], period));
      const IntExpr phase = window_.phase(axis, at[place]);
      return select(nonNegative(phase - longer), read(rest, max(phase - longer, 0)),
                    read(first, min(phase, longer - 1)));
    });
  }

  Builder& b_;
  Value x_, weight_, bias_;
  DType dtype_;
  bool transposed_;
  Window window_;
  /// The input's spatial extents, and the result's shape.
  Shape extents_, shape_;
  IntExpr inPerGroup_, outPerGroup_;
};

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
  const Space space(
      joined(joined(removed(x.shape(), batchRank, 2), channels), extents),
      {ceilDiv(window.size[0], window.period(0)), ceilDiv(window.size[1], window.period(1))});
  const Indices position = removed(space.outer, 0, batchRank + 1);
  const Indices offset = window.offsetsAt(position, space.inner);
  const Tap tap = window.reachedFrom(position, space.inner, placements);
  const Indices source = {
      flatten(joined(space.outer[batchRank], offset), joined(channels, window.size)),
      flatten(tap.position, placements)};
  const Expr element = x.at(joined(removed(space.outer, batchRank, 3), source));
  const Expr isReached = tap.isInside & nonNegative(window.size[0] - 1 - offset[0]) &
                         nonNegative(window.size[1] - 1 - offset[1]);
  return {b.reduce(Combiner::Sum, x.dtype, space, where(isReached, element, 0))};
}

}  // namespace

void addConvolution(OperatorTable& table) {
  table.add({"aten.convolution"}, [](Builder& b, const Arguments& args) -> Results {
    return {Convolution(b, args).lower()};
  });
  table.add({"aten.im2col"}, im2col);
  table.add({"aten.col2im"}, col2im);
}

}  // namespace vkc::lowering
