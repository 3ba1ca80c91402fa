// IntExpr simplifies as it builds. Each test builds seeded expressions, and beside them their
// values at sample points by plain arithmetic.
#include "compiler/ir/integers/int_expr.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/ir/integers/shape.h"
#include "compiler/support/error.h"
#include "tests/support/random.h"

namespace vkc {
namespace {

constexpr size_t kPoints = 40;
using Values = std::array<int64_t, kPoints>;

struct Sampled {
  IntExpr expr;
  Values values = {};
};

int64_t quotient(int64_t a, int64_t b) {
  return b == 0 ? 0
                : static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}
int64_t remainder(int64_t a, int64_t b) { return b == 0 ? 0 : a - quotient(a, b) * b; }

template <typename Function>
Sampled combine(IntExpr expr, const Sampled& a, const Sampled& b, Function function) {
  Sampled result{std::move(expr)};
  std::transform(a.values.begin(), a.values.end(), b.values.begin(), result.values.begin(),
                 function);
  return result;
}

Sampled constant(int64_t value) {
  Sampled result{value};
  result.values.fill(value);
  return result;
}
Sampled operator+(const Sampled& a, const Sampled& b) {
  return combine(a.expr + b.expr, a, b, std::plus<>());
}
Sampled operator-(const Sampled& a, const Sampled& b) {
  return combine(a.expr - b.expr, a, b, std::minus<>());
}
Sampled operator*(const Sampled& a, const Sampled& b) {
  return combine(a.expr * b.expr, a, b, std::multiplies<>());
}
Sampled operator/(const Sampled& a, const Sampled& b) {
  return combine(floorDiv(a.expr, b.expr), a, b, quotient);
}
Sampled operator%(const Sampled& a, const Sampled& b) {
  return combine(mod(a.expr, b.expr), a, b, remainder);
}

class Sampler {
 public:
  explicit Sampler(uint32_t seed) : random_(seed) {
    for (Range range : {Range{1, 9}, Range{2, 6}, Range{-4, 5}}) {
      Sampled& symbol = symbols_.emplace_back(Sampled{IntExpr::symbol(symbols_.size(), range)});
      for (int64_t& value : symbol.values) value = sample(range.min, range.max);
    }
    for (unsigned axis = 0; axis < 3; ++axis) {
      Sampled length = extent();
      Sampled coordinate{IntExpr::coordinate(axis, length.expr)};
      for (size_t i = 0; i < kPoints; ++i) coordinate.values[i] = sample(0, length.values[i] - 1);
      extents_.push_back(length);
      coordinates_.push_back(coordinate);
    }
  }

  /// Positive.
  Sampled extent() {
    Sampled factor = constant(random_.pick({1, 2, 3, 4, 6, 8, 12}));
    const Sampled& symbol = symbols_[random_.below(2)];
    return random_.pick({factor, factor, factor, symbol, symbol * factor, symbol + factor,
                         symbols_[0] * symbols_[1], (symbol + factor) / constant(2)});
  }

  Sampled expression(unsigned depth) {
    if (depth == 0) {
      const unsigned i = random_.below(3);
      // A row-major position is what the rules for division are made for.
      Sampled position = coordinates_[(i + 1) % 3] * extents_[i] + coordinates_[i];
      return random_.pick({coordinates_[i], coordinates_[i], position, position, symbols_[i],
                           constant(random_.between(-9, 9))});
    }
    Sampled a = expression(depth - 1);
    Sampled divisor = random_.oneIn(2) ? extent() : extents_[random_.below(3)];
    if (random_.oneIn(10)) divisor = random_.oneIn(2) ? symbols_[2] : constant(0) - divisor;
    Sampled b = expression(random_.below(depth));
    switch (random_.below(10)) {
      case 0:
        return a + b;
      case 1:
        return a - b;
      case 2:
        return a * divisor + b;
      case 3:
        return a / divisor * divisor + (random_.oneIn(2) ? a : b) % divisor;
      case 4:
        return combine(min(a.expr, b.expr), a, b,
                       [](int64_t x, int64_t y) { return std::min(x, y); });
      case 5:
        return combine(max(a.expr, b.expr), a, b,
                       [](int64_t x, int64_t y) { return std::max(x, y); });
      case 6:
      case 7:
        return a / divisor;
      default:
        return a % divisor;
    }
  }

  /// Of the symbols alone, as models round and pad their sizes.
  Sampled size(unsigned depth) {
    if (depth == 0) return symbols_[random_.below(3)] * constant(random_.pick({1, 1, 3, -1}));
    const Sampled a = size(depth - 1);
    const Sampled unit = constant(random_.between(2, 5));
    const Sampled shifted = a + constant(random_.between(-4, 4));
    const Sampled excess = shifted / unit * unit - a;
    const Sampled other = random_.oneIn(2) ? constant(0) : size(0);
    const auto lesser = [](int64_t x, int64_t y) { return std::min(x, y); };
    const Sampled least = combine(min(excess.expr, other.expr), excess, other, lesser);
    const auto greater = [](int64_t x, int64_t y) { return std::max(x, y); };
    const Sampled most = combine(max(excess.expr, other.expr), excess, other, greater);
    return random_.pick({shifted / unit, a - shifted % unit, a + (unit - a % unit) % unit, excess,
                         (shifted + most) / unit, (shifted - most) / unit,
                         (shifted + least) / unit});
  }

  Values evaluate(const IntExpr& expr) const {
    Values values = {};
    for (size_t i = 0; i < kPoints; ++i) {
      values[i] = expr.evaluate([&](const Atom& atom) {
        return (atom.kind == Atom::Symbol ? symbols_ : coordinates_)[atom.id].values[i];
      });
    }
    return values;
  }

 private:
  /// The ends of a range are where a wrong bound shows.
  int64_t sample(int64_t least, int64_t most) {
    return random_.pick({least, most, random_.between(least, most), random_.between(least, most)});
  }

  Random random_;
  std::vector<Sampled> symbols_;
  std::vector<Sampled> extents_;
  std::vector<Sampled> coordinates_;
};

TEST(IntExpr, SimplifyingKeepsTheValueAndTheRangeHoldsIt) {
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    Sampler sampler(seed);
    Sampled sampled = sampler.expression(1 + seed % 3);
    SCOPED_TRACE(concat("seed ", seed, ": ", sampled.expr));
    ASSERT_EQ(sampler.evaluate(sampled.expr), sampled.values);
    auto [least, most] = std::minmax_element(sampled.values.begin(), sampled.values.end());
    ASSERT_LE(sampled.expr.range().min, *least);
    ASSERT_GE(sampled.expr.range().max, *most);
  }
}

TEST(IntExpr, WhatIsProvedIsTrue) {
  unsigned proofs = 0;
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    Sampler sampler(seed);
    Sampled a = sampler.expression(seed % 3);
    Sampled b = seed % 2 == 0 ? sampler.extent() - constant(1) : sampler.expression(1);
    if (!provablyAtMost(a.expr, b.expr)) continue;
    ++proofs;
    for (size_t i = 0; i < kPoints; ++i) {
      ASSERT_LE(a.values[i], b.values[i]) << concat("seed ", seed, ": ", a.expr, " <= ", b.expr);
    }
  }
  EXPECT_GT(proofs, 300);
}

TEST(IntExpr, RulesForSizesKeepTheValueAndProveOnlyWhatIsTrue) {
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    Sampler sampler(seed);
    const Sampled a = sampler.size(1 + seed % 4);
    const Sampled b = sampler.size(seed % 3);
    SCOPED_TRACE(concat("seed ", seed, ": ", a.expr, " and ", b.expr));
    ASSERT_EQ(sampler.evaluate(a.expr), a.values);
    const bool isProved = provablyAtMost(a.expr, b.expr);
    for (size_t i = 0; i < kPoints; ++i) {
      ASSERT_TRUE(a.expr.range().min <= a.values[i] && a.values[i] <= a.expr.max());
      ASSERT_TRUE(!isProved || a.values[i] <= b.values[i]);
    }
  }
}

TEST(IntExpr, SamePaddingOnlyDividesASize) {
  const IntExpr image = IntExpr::symbol(0, {1, 4000});
  for (int64_t stride = 1; stride <= 4; ++stride) {
    for (int64_t window = 1; window <= 7; ++window) {
      IntExpr size = image;
      int64_t scale = 1;
      for (unsigned layer = 0; layer < 5; ++layer) {
        const IntExpr padding = max((-floorDiv(-size, stride) - 1) * stride + window - size, 0);
        size = floorDiv(size + padding - window, stride) + 1;
        scale *= stride;
        ASSERT_EQ(concat(size), concat(ceilDiv(image, scale))) << window << " by " << stride;
      }
    }
  }
}

TEST(IntExpr, ASizeThatIsPaddedToAMultipleDivides) {
  const IntExpr size = IntExpr::symbol(0, {1, 4000});
  EXPECT_EQ(concat(size + mod(7 - mod(size, 7), 7)), "7*div(s0 + 6, 7)");
  EXPECT_EQ(concat(size - mod(size, 7)), "7*div(s0, 7)");
}

TEST(IntExpr, AReshapeAndItsInverseCancel) {
  IntExpr batch = IntExpr::symbol(0, {1, 8});
  IntExpr length = IntExpr::symbol(1, {1, 512});
  const Shape split = {batch, length, 12, 32};
  for (const Shape& merged :
       {Shape{batch, length, 384}, Shape{batch * length, 384}, Shape{batch * length * 384}}) {
    for (auto [from, to] : {std::pair(split, merged), std::pair(merged, split)}) {
      Indices there = reshapeIndices(coordinatesOf(from), from, to);
      EXPECT_EQ(concat(reshapeIndices(there, to, from)), concat(coordinatesOf(from)));
    }
  }
}

}  // namespace
}  // namespace vkc
