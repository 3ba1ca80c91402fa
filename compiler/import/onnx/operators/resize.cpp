// Resize and Upsample. ATen's operators do the usual cases, and gathers of neighbours the rest.

#include <cmath>

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

/// One axis of a resizing.
struct Stretch {
  unsigned axis = 0;
  IntExpr from, to;
  /// 0 if only the size was given.
  double scale = 0;
  /// The part of the input that tf_crop_and_resize reads.
  double start = 0, end = 1;

  /// The scale, unless it is dynamic.
  std::optional<double> factor() const {
    if (scale > 0) return scale;
    const int64_t whole = from.max() > 0 ? to.max() / from.max() : 0;
    if (from * whole == to) return static_cast<double>(whole);
    if (!from.isConstant() || !to.isConstant()) return std::nullopt;
    return static_cast<double>(to.offset()) / static_cast<double>(from.offset());
  }
};

IntExpr scaledSize(const IntExpr& size, double scale) {
  refuseUnless(scale > 0 && scale * static_cast<double>(size.max()) <= kMaxInt && scale <= kMaxInt,
               "a scale is out of range");
  if (size.isConstant())
    return static_cast<int64_t>(static_cast<float>(size.offset()) * static_cast<float>(scale));
  constexpr int64_t kMaxDenominator = 4096;
  for (int64_t denominator = 1; denominator <= kMaxDenominator; ++denominator) {
    const double numerator = std::round(scale * static_cast<double>(denominator));
    if (static_cast<float>(numerator / static_cast<double>(denominator)) ==
        static_cast<float>(scale)) {
      return floorDiv(size * static_cast<int64_t>(numerator), denominator);
    }
  }
  refuse("over a dynamic size, a scale must be a fraction with a denominator of at most ",
         kMaxDenominator);
}

void keepAspectRatio(std::vector<Stretch>& stretches, bool isLarger) {
  double scale = isLarger ? 0 : kInfinity;
  for (const Stretch& stretch : stretches) {
    const double own =
        static_cast<double>(staticSize(stretch.to, "with keep_aspect_ratio_policy, a size")) /
        static_cast<double>(staticSize(stretch.from, "with keep_aspect_ratio_policy, a size"));
    scale = isLarger ? std::max(scale, own) : std::min(scale, own);
  }
  for (Stretch& stretch : stretches) {
    stretch.scale = scale;
    stretch.to = std::min(
        saturatedInteger(std::round(scale * static_cast<double>(stretch.from.offset()))), kMaxInt);
  }
}

class Resizer {
 public:
  explicit Resizer(const Operation& n)
      : n_(n),
        isOld_(n.opset < 11),
        mode_(n.choice("mode", {"nearest", "linear", "bilinear", "cubic"})),
        coordinates_(isOld_ ? "asymmetric"
                            : n.choice("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                        "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                        "tf_crop_and_resize"})),
        rounding_(n.choice("nearest_mode",
                           {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})) {}

  Value run() const {
    const std::vector<Stretch> stretches = readStretches();
    Value x = n_[0];
    if (Value direct = byATen(stretches)) return direct;
    if (mode_ != "nearest") x = cast(x, DType::F32);
    Value isInside;
    for (const Stretch& stretch : stretches) {
      if (repeatsEach(stretch)) {
        x = repeatEach(x, stretch.axis, saturatedInteger(*stretch.factor()));
        continue;
      }
      const Value places = placesOf(stretch);
      x = mode_ == "nearest" ? takeClamped(x, stretch, nearest(places, stretch))
                             : blend(x, stretch, places);
      if (coordinates_ != "tf_crop_and_resize") continue;
      isInside = both(isInside,
                      along(both(places >= 0, places <= stretch.from - 1), stretch.axis, x.rank()));
    }
    if (isInside) x = where(isInside, x, n_.real("extrapolation_value", 0));
    const ElementType& type = n_[0].type();
    if (x.isFloat() && !n_[0].isFloat() && type.bits < 32)
      x = clamp(x.call("aten.round"), type.least(), type.greatest());
    return cast(x, n_[0].dtype());
  }

 private:
  /// Only the axes that change.
  std::vector<Stretch> readStretches() const {
    const auto given = [&](unsigned i) { return n_.has(i) && elementCount(n_[i].shape()) != 0; };
    const Sizes axes = n_.has("axes") ? n_.integers("axes") : axesFrom(0, n_[0].rank());
    const unsigned scaleInput = isOld_ ? 1 : 2;
    const std::vector<double> scales =
        given(scaleInput) ? n_.reals(scaleInput) : n_.reals("scales");
    const Shape sizes = scales.empty() ? n_.sizes(3) : Shape();
    const std::vector<double> region =
        coordinates_ == "tf_crop_and_resize" && given(1) ? n_.reals(1) : std::vector<double>();
    refuseUnless(scales.size() + sizes.size() == axes.size() &&
                     (region.empty() || region.size() == 2 * axes.size()),
                 "it needs a scale or a size for each axis");
    std::vector<Stretch> stretches;
    for (size_t i = 0; i < axes.size(); ++i) {
      const IntExpr& from = n_[0].size(axes[i]);
      stretches.push_back({n_[0].axis(axes[i]), from,
                           scales.empty() ? sizes[i] : scaledSize(from, scales[i]),
                           scales.empty() ? 0 : scales[i], region.empty() ? 0 : region[i],
                           region.empty() ? 1 : region[axes.size() + i]});
    }
    const StringRef policy =
        n_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (scales.empty() && policy != "stretch") keepAspectRatio(stretches, policy == "not_smaller");
    llvm::erase_if(stretches, [](const Stretch& each) {
      return each.from == each.to && (each.scale == 0 || each.scale == 1) && each.start == 0 &&
             each.end == 1;
    });
    return stretches;
  }

  /// Whether output i is input i / factor, which needs no float to be rounded.
  bool repeatsEach(const Stretch& stretch) const {
    const double factor = stretch.factor().value_or(0);
    const bool isCentered = coordinates_ == "half_pixel" || coordinates_ == "pytorch_half_pixel";
    return mode_ == "nearest" && factor >= 1 && factor == std::floor(factor) &&
           (isOld_ || (isCentered ? rounding_.contains("round")
                                  : coordinates_ == "asymmetric" && rounding_ == "floor"));
  }

  /// False unless it is PyTorch's linear interpolation.
  Value byATen(const std::vector<Stretch>& stretches) const {
    const Value& x = n_[0];
    const bool isAligned = coordinates_ == "align_corners";
    if (!mode_.contains("linear") || !x.isFloat() || x.rank() < 3 || x.rank() > 5 ||
        n_.flag("antialias") ||
        (!isAligned && coordinates_ != "half_pixel" && coordinates_ != "pytorch_half_pixel")) {
      return {};
    }
    Shape sizes = removed(x.shape(), 0, 2);
    std::vector<Operand> operands = {x, std::nullopt, isAligned};
    operands.resize(3 + sizes.size(), std::nullopt);
    for (const Stretch& stretch : stretches) {
      if (stretch.axis < 2 || stretch.from == stretch.to ||
          (coordinates_ == "pytorch_half_pixel" && stretch.to.range().min <= 1))
        return {};
      sizes[stretch.axis - 2] = stretch.to;
      operands[1 + stretch.axis] = stretch.scale;
    }
    operands[1] = sizes;
    const StringRef names[] = {"aten.upsample_linear1d", "aten.upsample_bilinear2d",
                               "aten.upsample_trilinear3d"};
    return n_.b.call(names[sizes.size() - 1], operands, x.dtype());
  }

  /// Where in the input each output lies.
  Value placesOf(const Stretch& stretch) const {
    const auto real = [&](const Operand& number) { return n_.b.full({}, number, DType::F32); };
    const Value index = n_.b.arange(stretch.to, DType::F32);
    // A ratio of sizes is not rounded first, so that a tie stays one.
    const auto unscaled = [&](const Value& x) {
      return stretch.scale > 0 ? x / stretch.scale : x * stretch.from / stretch.to;
    };
    const Value last = real(stretch.from - 1);
    const Value steps = real(max(stretch.to - 1, 1));
    const Value isSingle = real(stretch.to) <= 1;
    if (coordinates_ == "asymmetric") return unscaled(index);
    if (coordinates_ == "tf_half_pixel_for_nn") return unscaled(index + 0.5);
    if (coordinates_ == "align_corners") return index * last / steps;
    if (coordinates_ == "tf_crop_and_resize") {
      return where(isSingle, real(0.5), index) * (stretch.end - stretch.start) * last / steps +
             last * stretch.start;
    }
    Value centered = unscaled(index + 0.5) - 0.5;
    if (coordinates_ == "half_pixel") return centered;
    if (coordinates_ == "pytorch_half_pixel") return where(isSingle, real(0), centered);
    return centered + (real(stretch.from) - unscaled(real(stretch.to))) / 2;
  }

  Value nearest(const Value& places, const Stretch& stretch) const {
    if (isOld_) return places.call(stretch.scale < 1 ? "aten.ceil" : "aten.floor");
    if (rounding_ == "round_prefer_floor") return (places - 0.5).call("aten.ceil");
    if (rounding_ == "round_prefer_ceil") return (places + 0.5).call("aten.floor");
    return places.call(rounding_ == "floor" ? "aten.floor" : "aten.ceil");
  }

  /// A GPU's division may put a tie on the wrong side, so static positions are found here.
  Value takeClamped(const Value& x, const Stretch& stretch, const Value& positions) const {
    const Value indices = cast(clamp(positions, 0, stretch.from - 1), DType::I32);
    const Tensor table = n_.b.constantOf(indices);
    return take(x, stretch.axis, table ? n_.b.constant(table) : indices);
  }

  Value blend(const Value& x, const Stretch& stretch, const Value& places) const {
    constexpr double kLeastScale = 0x1p-16;
    refuseUnless(!n_.flag("antialias") || stretch.factor(),
                 "with antialias, the scale must not be dynamic");
    const double narrowing =
        n_.flag("antialias") ? std::max(kLeastScale, std::min(1.0, *stretch.factor())) : 1;
    const auto radius = static_cast<int64_t>(std::ceil((mode_ == "cubic" ? 2 : 1) / narrowing));
    const Value centre = unsqueeze(places, 1);
    const Value below = centre.call("aten.floor");
    const Tensor fixed = n_.b.constantOf(below);
    const Value positions = (fixed ? n_.b.constant(fixed) : below) +
                            (n_.b.arange(2 * radius, DType::F32) - (radius - 1));
    const Value d = (positions - centre).call("aten.abs") * narrowing;
    const double a = n_.real("cubic_coeff_a", -0.75);
    Value weights = mode_ != "cubic" ? clamp(1 - d, 0, 1)
                                     : where(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1,
                                             where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
    if (n_.flag("exclude_outside"))
      weights = where(both(positions >= 0, positions < stretch.from), weights, 0);
    if (n_.flag("exclude_outside") || narrowing < 1) weights = weights / sum(weights, {1}, true);
    const Shape shape = joined(weights.shape(), Shape(x.rank() - 1 - stretch.axis, 1));
    return sum(takeClamped(x, stretch, positions) * reshape(weights, shape), {stretch.axis + 1});
  }

  const Operation& n_;
  /// Upsample, or Resize at opset 10.
  bool isOld_;
  StringRef mode_, coordinates_, rounding_;
};

Value resize(const Operation& n) { return Resizer(n).run(); }

}  // namespace

void addResize(OperatorTable& table) {
  table.add("Resize", resize, "With antialias or keep_aspect_ratio_policy, the scales are static.");
  table.add("Upsample", resize);
}

}  // namespace vkc::onnx
