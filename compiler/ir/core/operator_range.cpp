// Most operators are monotonic in each operand on either side of zero, so their extremes are found
// by evaluating them at a few points. The rest have rules of their own.
#include "compiler/ir/core/operator_range.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/ir/core/evaluate_scalar.h"
#include "llvm/ADT/SmallVector.h"

namespace vkc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargestFloat = std::numeric_limits<float>::max();
/// Below this, arithmetic on doubles is exact for whole numbers.
constexpr double kExactLimit = 0x1p53;

ValueRange everyInteger(unsigned bits) {
  return ValueRange::of(bits == 64 ? DType::I64 : DType::I32);
}

/// The ends of a range, and the values in it that are next to `pole`.
llvm::SmallVector<double, 8> samplesOf(const ValueRange& range, double pole = 0) {
  const auto neighbour = [&](float side) {
    return range.whole ? pole + side : std::nextafter(static_cast<float>(pole), 2 * side);
  };
  llvm::SmallVector<double, 8> samples = {range.min, range.max};
  for (const double value : {neighbour(-1), pole, neighbour(1)}) {
    if (value >= range.min && value <= range.max) samples.push_back(value);
  }
  if (!range.finite) samples.append({-kInfinity, kInfinity, std::nan("")});
  return samples;
}

ValueRange magnitudesOf(ValueRange range) {
  const double least = std::max({range.min, -range.max, 0.0});
  range.max = range.magnitude();
  range.min = least;
  return range;
}

/// Fmod has the sign of the dividend, and Remainder that of the divisor.
ValueRange remainderRange(ExprKind op, const ValueRange& a, const ValueRange& b) {
  const bool whole = a.whole && b.whole;
  double limit = b.magnitude();
  if (whole && limit >= 1 && limit < 0x1p24) limit -= 1;
  if (!b.finite) limit = std::max(limit, a.magnitude());
  if (op == ExprKind::Fmod) {
    return {std::clamp(a.min, -limit, 0.0), std::clamp(a.max, 0.0, limit), whole};
  }
  return {b.min < 0 || !b.finite ? -limit : 0, b.max > 0 || !b.finite ? limit : 0, whole};
}

ValueRange bitwiseRange(ExprKind op, const ValueRange& a, const ValueRange& b) {
  if (op == ExprKind::And && (a.min >= 0 || b.min >= 0)) {
    return {0, std::min(a.min >= 0 ? a.max : kInfinity, b.min >= 0 ? b.max : kInfinity)};
  }
  int bits = 0;
  std::frexp(std::max({a.max, b.max, -a.min - 1, -b.min - 1, 0.0}), &bits);
  const double limit = std::ldexp(1.0, std::min(bits, 63));
  return {a.min < 0 || b.min < 0 ? -limit : 0, limit - 1};
}

/// With no wrapping, but rounded to a double.
double exactResult(ExprKind op, double a, double b) {
  const bool shiftsAllOut = b < 0 || b > 63;
  switch (op) {
    case ExprKind::Add:
      return a + b;
    case ExprKind::Sub:
      return a - b;
    case ExprKind::Mul:
      return a * b;
    case ExprKind::Neg:
      return -a;
    case ExprKind::Abs:
      return std::abs(a);
    case ExprKind::ShiftLeft:
      return shiftsAllOut ? 0 : a * std::exp2(b);
    default:
      return numberIn(ScalarType::Int,
                      evaluateCell(op, ScalarType::Int, 64, cellOf(ScalarType::Int, a),
                                   cellOf(ScalarType::Int, b)));
  }
}

ValueRange rangeOnInts(ExprKind op, unsigned bits, ValueRange a, ValueRange b) {
  if (bits == 32 && !a.fitsInt32()) a = everyInteger(32);
  if (bits == 32 && !b.fitsInt32()) b = everyInteger(32);
  switch (op) {
    case ExprKind::Min:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case ExprKind::Max:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case ExprKind::Fmod:
    case ExprKind::Remainder:
      return remainderRange(op, a, b);
    case ExprKind::And:
    case ExprKind::Or:
    case ExprKind::Xor:
      return bitwiseRange(op, a, b);
    case ExprKind::MulHigh:
      return everyInteger(32);
    case ExprKind::Pow: {
      const double limit = std::pow(std::max(a.magnitude(), 1.0), std::max(b.max, 0.0));
      return integerRange(a.min < 0 ? -limit : 0, limit, bits);
    }
    default:
      break;
  }
  // A quotient shrinks the error of a bound that was rounded, which a sum would keep.
  const bool shrinks =
      op == ExprKind::ShiftRight || op == ExprKind::Div || op == ExprKind::FloorDiv;
  const bool rounded = std::max(a.magnitude(), b.magnitude()) >= kExactLimit;
  if (rounded && !shrinks) return everyInteger(bits);
  llvm::SmallVector<double, 8> seconds = samplesOf(b);
  if (op == ExprKind::ShiftLeft) seconds.push_back(std::clamp(63.0, b.min, b.max));
  double least = kInfinity;
  double greatest = -kInfinity;
  for (const double x : samplesOf(a)) {
    for (const double y : seconds) {
      const double value = exactResult(op, x, y);
      least = std::min(least, value - (rounded ? 2 : 0));
      greatest = std::max(greatest, value + (rounded ? 2 : 0));
    }
  }
  return integerRange(least, greatest, bits);
}

ValueRange sampledRange(ExprKind op, const ValueRange& a, const ValueRange& b) {
  ValueRange range{kInfinity, -kInfinity};
  for (const double x : samplesOf(a, op == ExprKind::Log1p ? -1 : 0)) {
    for (const double y : samplesOf(b)) {
      double value = evaluateScalar(op, ScalarType::Float, x, y);
      range.finite &= std::isfinite(value);
      // On the way to an overflow, though not to a logarithm's pole, it takes huge finite values.
      if (std::isinf(value) && std::isfinite(x) && std::isfinite(y) && op != ExprKind::Log &&
          op != ExprKind::Log1p) {
        value = std::copysign(kLargestFloat, value);
      }
      if (!std::isfinite(value)) continue;
      range.min = std::min(range.min, value);
      range.max = std::max(range.max, value);
    }
  }
  if (range.min > range.max) range.min = range.max = 0;
  range.whole = hasTrait(op, OpTrait::GivesWhole) ||
                (hasTrait(op, OpTrait::KeepsWhole) && a.whole && b.whole);
  return range;
}

ValueRange rangeOnFloats(ExprKind op, const ValueRange& a, const ValueRange& b) {
  const bool finite = a.finite && b.finite;
  switch (op) {
    case ExprKind::Sin:
    case ExprKind::Cos:
      return {-1, 1, false, finite};
    case ExprKind::Tan:
      return ValueRange::of(DType::F32);
    case ExprKind::Atan2:
      return floatRange(-std::numbers::pi, std::numbers::pi, false, finite);
    case ExprKind::Fmod:
    case ExprKind::Remainder: {
      ValueRange range = remainderRange(op, a, b);
      range.finite = finite && (b.min > 0 || b.max < 0);
      return range;
    }
    case ExprKind::Pow: {
      ValueRange range = sampledRange(op, magnitudesOf(a), b);
      if (a.min < 0) range = {-range.max, range.max, false, range.finite && b.whole};
      range.whole = a.whole && b.whole && b.min >= 0;
      return range;
    }
    default:
      return sampledRange(op, a, b);
  }
}

}  // namespace

ValueRange integerRange(double min, double max, unsigned bits) {
  const ValueRange range{min, max};
  return (bits == 64 ? range.magnitude() < kExactLimit : range.fitsInt32()) ? range
                                                                            : everyInteger(bits);
}

ValueRange floatRange(double min, double max, bool whole, bool finite) {
  const auto rounded = [](double value) -> double {
    return static_cast<float>(std::clamp(value, -kLargestFloat, kLargestFloat));
  };
  return {rounded(min), rounded(max), whole, finite && std::max(-min, max) <= kLargestFloat};
}

ValueRange rangeOfOperator(ExprKind op, ScalarType type, unsigned integerBits, const ValueRange& a,
                           const ValueRange& b) {
  switch (op) {
    case ExprKind::ToFloat:
      return floatRange(a.min, a.max, true, true);
    case ExprKind::ToInt: {
      // NaN gives 0. An infinity is left out, since PyTorch does not define what it gives.
      const ValueRange range = integerRange(std::trunc(a.min), std::trunc(a.max), integerBits);
      return a.finite ? range : join(range, {0, 0});
    }
    case ExprKind::FloatToBits:
      return everyInteger(32);
    case ExprKind::BitsToFloat:
      return ValueRange::of(DType::F32);
    default:
      return type == ScalarType::Int ? rangeOnInts(op, integerBits, a, b) : rangeOnFloats(op, a, b);
  }
}

}  // namespace vkc
