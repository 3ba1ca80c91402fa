#include "compiler/ir/core/evaluate_scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/ir/core/half.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

int64_t integerPower(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    if (base == -1) return exponent % 2 == 0 ? 1 : -1;
    return base == 1 ? 1 : 0;
  }
  uint64_t result = 1;
  for (auto square = static_cast<uint64_t>(base); exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

/// Modulo 2^64.
int64_t evaluateInt(ExprKind op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto negated = static_cast<int64_t>(0 - x);
  const auto rest = [&] { return b == 0 || b == -1 ? 0 : a % b; };
  const auto quotient = [&] { return b == 0 ? 0 : b == -1 ? negated : a / b; };
  const auto roundsUp = [&] { return rest() != 0 && (a < 0) != (b < 0); };
  switch (op) {
    case ExprKind::Add:
      return static_cast<int64_t>(x + y);
    case ExprKind::Sub:
      return static_cast<int64_t>(x - y);
    case ExprKind::Mul:
      return static_cast<int64_t>(x * y);
    case ExprKind::MulHigh:
      return static_cast<int32_t>(((x & UINT32_MAX) * (y & UINT32_MAX)) >> 32);
    case ExprKind::Div:
      return quotient();
    case ExprKind::FloorDiv:
      return quotient() - (roundsUp() ? 1 : 0);
    case ExprKind::Fmod:
      return rest();
    case ExprKind::Remainder:
      return rest() + (roundsUp() ? b : 0);
    case ExprKind::Pow:
      return integerPower(a, b);
    case ExprKind::Min:
      return std::min(a, b);
    case ExprKind::Max:
      return std::max(a, b);
    case ExprKind::Neg:
      return negated;
    case ExprKind::Abs:
      return a < 0 ? negated : a;
    case ExprKind::And:
      return a & b;
    case ExprKind::Or:
      return a | b;
    case ExprKind::Xor:
      return a ^ b;
    case ExprKind::Not:
      return ~a;
    case ExprKind::ShiftLeft:
      return y > 63 ? 0 : a << b;
    case ExprKind::ShiftRight:
      return a >> std::min<uint64_t>(y, 63);
    default:
      llvm_unreachable("not an integer operator");
  }
}

/// Python's rule, which works from the exact remainder and not from a rounded quotient.
double floorDivide(double a, double b) {
  if (b == 0) return a / b;
  double rest = std::fmod(a, b);
  double quotient = (a - rest) / b - (rest != 0 && (b < 0) != (rest < 0) ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, a / b) : std::round(quotient);
}

double evaluateFloat(ExprKind op, double a, double b) {
  switch (op) {
    case ExprKind::Add:
      return a + b;
    case ExprKind::Sub:
      return a - b;
    case ExprKind::Mul:
      return a * b;
    case ExprKind::Div:
      return a / b;
    case ExprKind::FloorDiv:
      return floorDivide(a, b);
    case ExprKind::Fmod:
      return std::fmod(a, b);
    case ExprKind::Remainder: {
      double rest = std::fmod(a, b);
      return rest != 0 && (b < 0) != (rest < 0) ? rest + b : rest;
    }
    case ExprKind::Pow:
      return std::pow(a, b);
    case ExprKind::Atan2:
      return std::atan2(a, b);
    case ExprKind::Min:
      return std::isnan(b) ? b : std::min(a, b);
    case ExprKind::Max:
      return std::isnan(b) ? b : std::max(a, b);
    case ExprKind::Neg:
      return -a;
    case ExprKind::Abs:
      return std::fabs(a);
    case ExprKind::Floor:
      return std::floor(a);
    case ExprKind::Ceil:
      return std::ceil(a);
    case ExprKind::Trunc:
      return std::trunc(a);
    case ExprKind::Round:
      return std::nearbyint(a);
    case ExprKind::Sqrt:
      return std::sqrt(a);
    case ExprKind::Rsqrt:
      return 1 / std::sqrt(a);
    case ExprKind::Exp:
      return std::exp(a);
    case ExprKind::Expm1:
      return std::expm1(a);
    case ExprKind::Log:
      return std::log(a);
    case ExprKind::Log1p:
      return std::log1p(a);
    case ExprKind::Sin:
      return std::sin(a);
    case ExprKind::Cos:
      return std::cos(a);
    case ExprKind::Tan:
      return std::tan(a);
    case ExprKind::Tanh:
      return std::tanh(a);
    case ExprKind::Sigmoid:
      return 1 / (1 + std::exp(-a));
    case ExprKind::Erf:
      return std::erf(a);
    case ExprKind::RoundToF16:
      return fromF16(toF16(static_cast<float>(a)));
    case ExprKind::RoundToBF16:
      return fromBF16(toBF16(static_cast<float>(a)));
    default:
      llvm_unreachable("not a floating operator");
  }
}

double truth(bool value) { return value ? 1 : 0; }

template <typename Number>
std::optional<bool> evaluateTest(ExprKind op, Number a, Number b) {
  switch (op) {
    case ExprKind::Eq:
      return a == b;
    case ExprKind::Ne:
      return a != b;
    case ExprKind::Lt:
      return a < b;
    case ExprKind::Le:
      return a <= b;
    case ExprKind::IsNan:
      return std::isnan(a);
    case ExprKind::ToBool:
      return a != 0;
    default:
      return std::nullopt;
  }
}

Cell evaluateOnInts(ExprKind op, unsigned bits, int64_t a, int64_t b) {
  if (op == ExprKind::ToFloat) return static_cast<float>(a);
  if (op == ExprKind::BitsToFloat) return std::bit_cast<float>(static_cast<int32_t>(a));
  if (const std::optional<bool> holds = evaluateTest(op, a, b)) return truth(*holds);
  const auto wrapped = [&](int64_t value) { return llvm::SignExtend64(value, bits); };
  return integerCell(wrapped(evaluateInt(op, wrapped(a), wrapped(b))));
}

}  // namespace

Cell evaluateCell(ExprKind op, ScalarType type, unsigned integerBits, Cell a, Cell b) {
  if (type == ScalarType::Int) return evaluateOnInts(op, integerBits, integerIn(a), integerIn(b));
  if (const std::optional<bool> holds = evaluateTest(op, a, b)) return truth(*holds);
  switch (op) {
    case ExprKind::ToInt:
      return integerCell(
          std::clamp(saturatedInteger(a), llvm::minIntN(integerBits), llvm::maxIntN(integerBits)));
    case ExprKind::ToFloat:
      return a;
    case ExprKind::FloatToBits:
      return integerCell(std::bit_cast<int32_t>(static_cast<float>(a)));
    default:
      break;
  }
  if (type == ScalarType::Float) return static_cast<float>(evaluateFloat(op, a, b));
  return truth((evaluateInt(op, static_cast<int64_t>(a), static_cast<int64_t>(b)) & 1) != 0);
}

double evaluateScalar(ExprKind op, ScalarType type, double a, double b) {
  return numberIn(infoOf(op).resultType.value_or(type),
                  evaluateCell(op, type, 32, cellOf(type, a), cellOf(type, b)));
}

}  // namespace vkc
