#include "compiler/passes/helpers/wide_integer.h"

#include <algorithm>
#include <cmath>

#include "llvm/Support/ErrorHandling.h"

namespace vkc {
namespace {

using enum ExprKind;

Expr with(ExprKind op, const Expr& a, int32_t b) { return apply(op, {a, intLiteral(b)}); }
Expr both(const Expr& a, const Expr& b) { return apply(And, {a, b}); }
Expr either(const Expr& a, const Expr& b) { return apply(Or, {a, b}); }
Expr isNegative(const Wide& x) { return with(Lt, x.high ? x.high : x.low, 0); }

Expr isBelowUnsigned(const Expr& a, const Expr& b) {
  return apply(Lt, {unsignedOrder(a), unsignedOrder(b)});
}

Wide add(const Wide& a, const Wide& b) {
  const Expr low = a.low + b.low;
  return {low, a.highWord() + b.highWord() + apply(ToInt, {isBelowUnsigned(low, a.low)})};
}

Wide subtract(const Wide& a, const Wide& b) {
  const Expr borrow = apply(ToInt, {isBelowUnsigned(a.low, b.low)});
  return {a.low - b.low, a.highWord() - b.highWord() - borrow};
}

Wide negate(const Wide& x) { return subtract(Wide::of(0), x); }

Wide multiply(const Wide& a, const Wide& b) {
  return {a.low * b.low,
          apply(MulHigh, {a.low, b.low}) + a.highWord() * b.low + a.low * b.highWord()};
}

/// Shifts zeros in, for a count from 0 to 32.
Expr shiftRightUnsigned(const Expr& word, const Expr& count) {
  const Expr signs = apply(ShiftLeft, {intLiteral(-1), intLiteral(32) - count});
  return apply(And, {apply(ShiftRight, {word, count}), apply(Not, {signs})});
}

Wide shift(ExprKind op, const Wide& x, const Expr& count) {
  const Expr high = x.highWord();
  const Expr isShort = isBelowUnsigned(count, intLiteral(32));
  const Expr rest = intLiteral(32) - count;
  const Expr excess = count - intLiteral(32);
  if (op == ShiftLeft) {
    const Expr merged = either(apply(op, {high, count}), shiftRightUnsigned(x.low, rest));
    return {apply(op, {x.low, count}), select(isShort, merged, apply(op, {x.low, excess}))};
  }
  const Expr merged = either(shiftRightUnsigned(x.low, count), apply(ShiftLeft, {high, rest}));
  return {select(isShort, merged, apply(op, {high, excess})), apply(op, {high, count})};
}

/// Long division whose digits are guessed with floats. A guess is made a little too small, so the
/// remainder keeps its sign, and is close enough to settle 18 bits.
Wide divide(ExprKind op, const Wide& a, const Wide& b, double largestDividend) {
  constexpr int kBitsPerGuess = 18;
  const Expr reciprocal = floatLiteral(1 - 0x1p-19) / b.asFloat();
  Wide quotient = Wide::of(0);
  Wide rest = a;
  for (int left = std::ilogb(std::max(largestDividend, 1.0)) + 2; left > 0; left -= kBitsPerGuess) {
    const Wide guess = Wide::ofFloat(rest.asFloat() * reciprocal);
    quotient = add(quotient, guess);
    rest = subtract(rest, multiply(guess, b));
  }

  // At most one divisor is left. Magnitudes are compared negated, since 2^63 has no positive form.
  const Expr signsDiffer = apply(Xor, {isNegative(a), isNegative(b)});
  const auto negative = [](const Wide& x) { return select(isNegative(x), x, negate(x)); };
  const Wide last = {select(compareWide(Le, negative(rest), negative(b)),
                            select(signsDiffer, intLiteral(-1), intLiteral(1)), intLiteral(0))};
  quotient = add(quotient, last);
  rest = subtract(rest, multiply(last, b));

  if (op == FloorDiv || op == Remainder) {
    const Expr wasRoundedUp = both(signsDiffer, compareWide(Ne, rest, Wide::of(0)));
    quotient = subtract(quotient, {apply(ToInt, {wasRoundedUp})});
    rest = select(wasRoundedUp, add(rest, b), rest);
  }
  return select(compareWide(Eq, b, Wide::of(0)), Wide::of(0),
                op == Div || op == FloorDiv ? quotient : rest);
}

Wide power(const Wide& base, const Wide& exponent, double largestExponent) {
  // Past 2^31 only its parity matters, unless the result is far beyond 64 bits.
  const Expr count = exponent.high
                         ? either(with(And, exponent.saturated(), -2), with(And, exponent.low, 1))
                         : exponent.low;
  const int bits = std::min(std::ilogb(std::max(largestExponent, 1.0)) + 1, 31);
  Wide result = Wide::of(1);
  Wide square = base;
  for (int bit = 0; bit < bits; ++bit, square = multiply(square, square)) {
    result = select(apply(ToBool, {with(And, count, 1 << bit)}), multiply(result, square), result);
  }
  return select(with(Lt, count, 0), Wide{apply(Pow, {base.saturated(), count})}, result);
}

}  // namespace

Wide Wide::of(int64_t value) {
  const auto low = static_cast<int32_t>(value);
  return {intLiteral(low), low == value ? Expr() : intLiteral(static_cast<int32_t>(value >> 32))};
}

Wide Wide::ofFloat(const Expr& value) {
  const Expr word = floatLiteral(0x1p32);
  const Expr size = apply(Abs, {value});
  const Expr high = apply(Floor, {size * floatLiteral(0x1p-32)});
  const Expr low = size - high * word;
  const Expr signedLow = select(apply(Lt, {low, floatLiteral(0x1p31)}), low, low - word);
  const Wide magnitude = {apply(ToInt, {signedLow}), apply(ToInt, {high})};
  const Expr negative = apply(Lt, {value, floatLiteral(0)});
  return select(apply(Le, {floatLiteral(0x1p63), size}),
                select(negative, of(INT64_MIN), of(INT64_MAX)),
                select(negative, negate(magnitude), magnitude));
}

Expr Wide::highWord() const { return high ? high : with(ShiftRight, low, 31); }

Expr Wide::fits() const {
  return high ? apply(Eq, {high, with(ShiftRight, low, 31)}) : boolLiteral(true);
}

Expr Wide::saturated() const {
  return select(fits(), low, with(Xor, with(ShiftRight, highWord(), 31), INT32_MAX));
}

Expr Wide::asFloat() const {
  if (!high) return apply(ToFloat, {low});
  // Two parts of 24 bits are exact as floats, so only their sum is rounded.
  const Wide upper = shift(ShiftRight, *this, intLiteral(24));
  const Expr close = apply(ToFloat, {upper.low}) * floatLiteral(0x1p24) +
                     apply(ToFloat, {with(And, low, 0xffffff)});
  return select(upper.fits(), close, apply(ToFloat, {high}) * floatLiteral(0x1p32));
}

Expr unsignedOrder(const Expr& word) { return with(Xor, word, INT32_MIN); }

Wide select(const Expr& condition, const Wide& whenTrue, const Wide& whenFalse) {
  const Expr low = select(condition, whenTrue.low, whenFalse.low);
  if (!whenTrue.high && !whenFalse.high) return {low};
  return {low, select(condition, whenTrue.highWord(), whenFalse.highWord())};
}

Expr compareWide(ExprKind op, const Wide& a, const Wide& b) {
  if (!a.high && !b.high) return apply(op, {a.low, b.low});
  return select(
      apply(Eq, {a.highWord(), b.highWord()}),
      apply(op, {unsignedOrder(a.low), unsignedOrder(b.low)}),
      op == Eq || op == Ne ? boolLiteral(op == Ne) : apply(Lt, {a.highWord(), b.highWord()}));
}

Wide applyWide(ExprKind op, const Wide& a, const Wide& b, Magnitudes bounds) {
  switch (op) {
    case Add:
      return add(a, b);
    case Sub:
      return subtract(a, b);
    case Mul:
      return multiply(a, b);
    case MulHigh:
      return {apply(op, {a.low, b.low})};
    case Div:
    case FloorDiv:
    case Fmod:
    case Remainder:
      return divide(op, a, b, bounds.a);
    case Pow:
      return power(a, b, bounds.b);
    case Min:
      return select(compareWide(Lt, a, b), a, b);
    case Max:
      return select(compareWide(Lt, a, b), b, a);
    case Neg:
      return negate(a);
    case Abs:
      return select(isNegative(a), negate(a), a);
    case And:
    case Or:
    case Xor:
      return {apply(op, {a.low, b.low}), apply(op, {a.highWord(), b.highWord()})};
    case Not:
      return {apply(op, {a.low}), apply(op, {a.highWord()})};
    case ShiftLeft:
    case ShiftRight:
      return shift(op, a, b.saturated());
    default:
      llvm_unreachable("not an operator on integers");
  }
}

}  // namespace vkc
