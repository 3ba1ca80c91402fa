// Discrete Fourier transforms, as a Stockham FFT: one contraction for each factor of the length.
//
// Before a stage there are M transforms of length L, each of every M-th element. A stage of radix R
// makes M / R transforms of length L * R. Its twiddle factors and its small DFT are one load from a
// table of cosines, so the work is 4 * N * R multiply-adds.

#include <numbers>

#include "compiler/import/lower/complex.h"

namespace vkc::lowering {
namespace {

/// A larger radix takes more arithmetic than a further stage takes time.
constexpr int64_t kLargestRadix = 32;

/// A dynamic length is one stage, and so is a large prime.
Shape radicesOf(const IntExpr& length) {
  if (length.max() <= 1 || !length.isConstant()) return {length};
  Shape radices;
  for (int64_t left = length.offset(); left > 1; left /= radices.back().offset()) {
    int64_t radix = kLargestRadix;
    while (left % radix != 0) --radix;
    radices.emplace_back(radix > 1 ? radix : left);
  }
  return radices;
}

/// cos(2 pi i / (4 n)), by way of a sine of at most a right angle, so that its zeros are exact.
Value cosines(Builder& b, const IntExpr& n) {
  return b.map(DType::F32, {n * 4}, [&](const Indices& at) {
    const Expr quarters = floatOf(n - min(at[0], n * 4 - at[0])) / floatOf(n);
    return unary(ExprKind::Sin, quarters * (std::numbers::pi / 2));
  });
}

struct Direction {
  /// The sign of the exponent.
  int sign;
  /// The result is divided by the length to the power of half of this.
  int64_t normalization;
};

/// Transforms one axis of `x`, which may be real, and gives the first `kept` elements.
Value transform(Builder& b, const Value& x, unsigned axis, const Direction& direction,
                const IntExpr& kept, bool givesReal = false) {
  const IntExpr n = x.extent(axis);
  const Shape radices = radicesOf(n);
  refuseUnless(static_cast<double>(n.max()) * static_cast<double>(radices.back().max()) <= 0x1p28,
               "a length that is dynamic, or has no small factors, must be at most 16384");
  b.require(n - 1, "there is no element to transform");
  const Shape batch = removed(x.shape(), axis);
  const Value table = cosines(b, n);

  // From a row of the batch, 0 or 1 for the part, a frequency below L and a transform below M.
  using Reader = std::function<Expr(const Indices&)>;
  Reader read = [&](const Indices& at) {
    const Complex z = complexAt(x, inserted(unflatten(at[0], batch), axis, at[3]));
    return select(nonNegative(at[1] - 1), z.imaginary, z.real);
  };
  IntExpr parts = x.isComplex() ? 2 : 1;
  IntExpr length = 1;
  for (size_t i = 0; i < radices.size(); ++i) {
    const IntExpr& radix = radices[i];
    const IntExpr count = elementCount(ArrayRef(radices).drop_front(i + 1));
    const IntExpr newParts = givesReal && i + 1 == radices.size() ? 1 : 2;
    const Space space({elementCount(batch), newParts, radix, length, count}, {parts, radix});
    const Indices& at = space.outer;
    const IntExpr turn = space.inner[1] * (at[2] * length + at[3]) * count * direction.sign;
    const Value stage = b.contract(
        DType::F32, space, read({at[0], space.inner[0], at[3], space.inner[1] * count + at[4]}),
        table.at({mod(turn * 4 + (space.inner[0] - at[1]) * n, n * 4)}));
    read = [stage, length](const Indices& next) {
      return stage.at({next[0], next[1], floorDiv(next[2], length), mod(next[2], length), next[3]});
    };
    length = length * radix;
    parts = newParts;
  }

  const Expr divisor = direction.normalization == 0   ? floatLiteral(1)
                       : direction.normalization == 1 ? sqrt(floatOf(n))
                                                      : floatOf(n);
  const Shape shape = replaced(x.shape(), axis, kept);
  const auto partAt = [&](const Indices& at, int part) {
    return read({flatten(removed(at, axis), batch), part, at[axis], 0}) / divisor;
  };
  if (givesReal) return b.map(x.dtype, shape, [&](const Indices& at) { return partAt(at, 0); });
  return mapComplex(b, x.dtype, shape, [&](const Indices& at) {
    return Complex{partAt(at, 0), partAt(at, 1)};
  });
}

Value transformAll(Builder& b, Value x, ArrayRef<unsigned> axes, const Direction& direction) {
  for (const unsigned axis : axes) x = transform(b, x, axis, direction, x.extent(axis));
  return x;
}

std::vector<unsigned> axesOf(const Arguments& args) {
  std::vector<unsigned> axes = args.axes(1, args.tensor(0).rank());
  refuseUnless(!axes.empty(), "there is no dimension to transform");
  return axes;
}

Results complexToComplex(Builder& b, const Arguments& args) {
  return {transformAll(b, args.tensor(0), axesOf(args), {args.flag(3) ? -1 : 1, args.integer(2)})};
}

Results realToComplex(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const std::vector<unsigned> axes = axesOf(args);
  const Direction forward{-1, args.integer(2)};
  const IntExpr& n = x.extent(axes.back());
  const Value half = transform(b, x, axes.back(), forward, args.flag(3) ? floorDiv(n, 2) + 1 : n);
  return {transformAll(b, half, ArrayRef(axes).drop_back(), forward)};
}

Results complexToReal(Builder& b, const Arguments& args) {
  const std::vector<unsigned> axes = axesOf(args);
  const unsigned axis = axes.back();
  const Direction backward{1, args.integer(2)};
  const IntExpr n = args.size(3);
  const Value half = transformAll(b, args.tensor(0), ArrayRef(axes).drop_back(), backward);
  b.require(half.extent(axis) - floorDiv(n, 2) - 1, "there are too few frequencies");
  // A real signal's negative frequencies are the conjugates of its positive ones.
  const Value whole =
      mapComplex(b, half.dtype, replaced(half.shape(), axis, n), [&](const Indices& at) {
        const Complex z = complexAt(half, replaced(at, axis, min(at[axis], n - at[axis])));
        return Complex{z.real, where(nonNegative(n - at[axis] * 2), z.imaginary, -z.imaginary)};
      });
  return {transform(b, whole, axis, backward, n, true)};
}

}  // namespace

void addFourier(OperatorTable& table) {
  constexpr llvm::StringLiteral kLimit =
      "A length that is dynamic or has no small factors is at most 16384, and takes n^2 steps.";
  // No statistics tell of the stages, and a spectrum easily outgrows halves.
  table.addComplex({"aten._fft_c2c"}, inFullPrecision(complexToComplex), kLimit);
  table.addComplex({"aten._fft_r2c"}, inFullPrecision(realToComplex), kLimit);
  table.addComplex({"aten._fft_c2r"}, inFullPrecision(complexToReal), kLimit);
}

}  // namespace vkc::lowering
