// Fourier transforms, windows and mel filters.

#include <cmath>
#include <numbers>

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

/// `signal` and the result have a last axis of 1 for real numbers, or of 2 for complex ones.
Value transform(const Value& signal, unsigned axis, bool isInverse, bool isOneSided,
                const IntExpr& length) {
  constexpr int64_t kDividedByLength = 2;
  refuseUnless(signal.isFloat(), "it needs a signal of floats");
  GraphBuilder& b = *signal.builder;
  const DType dtype = signal.dtype();
  const Shape none(signal.rank(), 0);
  const IntExpr kept = isInverse && isOneSided ? floorDiv(length, 2) + 1 : length;
  const Value x = pad(signal, none, replaced(none, axis, kept - signal.size(axis)));
  Value spectrum;
  if (x.size(-1) == 1 && !isInverse) {
    spectrum = b.callForComplex("aten._fft_r2c", {pick(x, -1, 0), axis, 0, isOneSided}, dtype);
  } else {
    const Value z =
        b.callForComplex("aten.view_as_complex", {pad(x, {0}, {2 - x.size(-1)})}, dtype);
    if (isInverse && isOneSided)
      return unsqueeze(z.call("aten._fft_c2r", {axis, kDividedByLength, length}), -1);
    spectrum = b.callForComplex("aten._fft_c2c",
                                {z, axis, isInverse ? kDividedByLength : 0, !isInverse}, dtype);
  }
  const Value pairs = spectrum.call("aten.view_as_real");
  return isOneSided ? slice(pairs, axis, 0, floorDiv(length, 2) + 1) : pairs;
}

Value dft(const Operation& n) {
  const unsigned axis =
      n[0].axis(n.has(2) ? n.integer(2) : n.integer("axis", n.opset >= 20 ? -2 : 1));
  const IntExpr& size = n[0].size(axis);
  const bool isInverse = n.flag("inverse");
  const bool isOneSided = n.flag("onesided");
  return transform(n[0], axis, isInverse, isOneSided,
                   n.has(1)                  ? n.size(1)
                   : isInverse && isOneSided ? (size - 1) * 2
                                             : size);
}

Value stft(const Operation& n) {
  const Value signal = n[0].rank() == 2 ? unsqueeze(n[0], 2) : n[0];
  const IntExpr length = n.has(3) ? n.size(3) : n.has(2) ? n[2].size(0) : signal.size(1);
  Value frames = transpose(signal.call("aten.unfold", {1, length, n.integer(1)}), 2, 3);
  if (n.has(2)) frames = frames * unsqueeze(n[2], 1);
  return transform(frames, 2, false, n.flag("onesided", true), length);
}

/// The sum of `weights[k] * cos(k * angle)`, where the angle makes one turn.
Value cosineWindow(const Operation& n, ArrayRef<double> weights) {
  const IntExpr size = n.size(0);
  const Value angle = n.b.arange(size, DType::F32) * (2 * std::numbers::pi) /
                      (n.flag("periodic", true) ? size : size - 1);
  Value window = n.b.full({size}, weights[0], DType::F32);
  for (size_t k = 1; k < weights.size(); ++k)
    window = window + (angle * k).call("aten.cos") * weights[k];
  return cast(window, n.type("output_datatype", DType::F32));
}

Value hammingWindow(const Operation& n) {
  if (n.opset < 29) return cosineWindow(n, {25.0 / 46, -21.0 / 46});
  return cosineWindow(n, {n.real("alpha", 0.54), -n.real("beta", 0.46)});
}

/// Triangles whose corners are evenly spaced in mels, and rounded down to whole bins.
Value melWeights(const Operation& n) {
  const int64_t filters = n.integer(0);
  const int64_t length = n.integer(1);
  refuseUnless(filters > 0 && filters <= 1 << 16 && length > 0 && length <= kMaxInt,
               "a size is out of range");
  const double low = std::log1p(n.real(3) / 700);
  const double step = (std::log1p(n.real(4) / 700) - low) / static_cast<double>(filters + 2);
  const double binsPerHertz = static_cast<double>(length + 1) / n.real(2);
  Tensor bins(DType::F32, {filters + 2});
  for (int64_t i = 0; i < filters + 2; ++i)
    bins.set(i, std::floor(700 * std::expm1(low + step * static_cast<double>(i)) * binsPerHertz));
  const Value corners = n.b.constant(bins);
  const Value peak = slice(corners, 0, 1, -1);
  const Value distance = unsqueeze(n.b.arange(length / 2 + 1, DType::F32), 1) - peak;
  const Value width =
      where(distance < 0, peak - slice(corners, 0, 0, -2), slice(corners, 0, 2) - peak);
  return cast(clamp(1 - distance.call("aten.abs") / clamp(width, 1, std::nullopt), 0, 1),
              n.type("output_datatype", DType::F32));
}

}  // namespace

void addSignals(OperatorTable& table) {
  constexpr llvm::StringLiteral kLimit =
      "A length that is dynamic or has no small factors is at most 16384.";
  table.add("DFT", dft, kLimit);
  table.add("STFT", stft, kLimit);
  table.add("HannWindow", [](const Operation& n) { return cosineWindow(n, {0.5, -0.5}); });
  table.add("BlackmanWindow", [](const Operation& n) {
    return cosineWindow(n, {0.42, -0.5, 0.08});
  });
  table.add("HammingWindow", hammingWindow);
  table.add("MelWeightMatrix", melWeights);
}

}  // namespace vkc::onnx
