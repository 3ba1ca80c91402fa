#include "compiler/ir/core/evaluate_scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "compiler/ir/core/half.h"
#include "llvm/Support/ErrorHandling.h"

namespace vkc {
namespace {

int64_t integerPower(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    if (base == -1) return exponent % 2 == 0 ? 1 : -1;
    return base == 1 ? 1 : 0;
  }
  uint32_t result = 1;
  for (auto square = static_cast<uint32_t>(base); exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return result;
}

int64_t evaluateInt(ExprKind op, int64_t a, int64_t b) {
  bool inexactNegative = b != 0 && a % b != 0 && (a < 0) != (b < 0);
  bool shiftsAllOut = b < 0 || b > 31;
  switch (op) {
    case ExprKind::Add:
      return a + b;
    case ExprKind::Sub:
      return a - b;
    case ExprKind::Mul:
      return a * b;
    case ExprKind::Div:
      return b == 0 ? 0 : a / b;
    case ExprKind::FloorDiv:
      return b == 0 ? 0 : a / b - (inexactNegative ? 1 : 0);
    case ExprKind::Fmod:
      return b == 0 ? 0 : a % b;
    case ExprKind::Remainder:
      return b == 0 ? 0 : a % b + (inexactNegative ? b : 0);
    case ExprKind::Pow:
      return integerPower(a, b);
    case ExprKind::Min:
      return std::min(a, b);
    case ExprKind::Max:
      return std::max(a, b);
    case ExprKind::Neg:
      return -a;
    case ExprKind::Abs:
      return std::abs(a);
    case ExprKind::And:
      return a & b;
    case ExprKind::Or:
      return a | b;
    case ExprKind::Xor:
      return a ^ b;
    case ExprKind::Not:
      return ~a;
    case ExprKind::ShiftLeft:
      return shiftsAllOut ? 0 : a << b;
    case ExprKind::ShiftRight:
      return a >> (shiftsAllOut ? 31 : b);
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

}  // namespace

double evaluateScalar(ExprKind op, ScalarType type, double a, double b) {
  using Int = std::numeric_limits<int32_t>;
  switch (op) {
    case ExprKind::Eq:
      return truth(a == b);
    case ExprKind::Ne:
      return truth(a != b);
    case ExprKind::Lt:
      return truth(a < b);
    case ExprKind::Le:
      return truth(a <= b);
    case ExprKind::IsNan:
      return truth(std::isnan(a));
    case ExprKind::ToBool:
      return truth(a != 0);
    case ExprKind::ToInt:
      if (std::isnan(a)) return 0;
      return static_cast<int32_t>(std::clamp<double>(a, Int::min(), Int::max()));
    case ExprKind::ToFloat:
      return static_cast<float>(a);
    case ExprKind::FloatToBits:
      return std::bit_cast<int32_t>(static_cast<float>(a));
    case ExprKind::BitsToFloat:
      return std::bit_cast<float>(static_cast<int32_t>(a));
    default:
      break;
  }
  if (type == ScalarType::Float) return static_cast<float>(evaluateFloat(op, a, b));
  int64_t result = evaluateInt(op, static_cast<int64_t>(a), static_cast<int64_t>(b));
  return type == ScalarType::Bool ? static_cast<double>(result & 1) : static_cast<int32_t>(result);
}

}  // namespace vkc
