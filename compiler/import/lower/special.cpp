// Special functions. Each polynomial is a least-squares fit at Chebyshev nodes, over the interval
// that is given with it, and is within 4e-7 of its function there.

#include "compiler/import/lower/special.h"

#include <cmath>
#include <numbers>

#include "compiler/import/lower/pointwise.h"

namespace vkc::lowering {
namespace {

using std::numbers::pi;
using std::numbers::sqrt2;

/// The coefficients go from the highest power down, for [first, last] mapped to [-1, 1].
Expr polynomial(const Expr& x, double first, double last, ArrayRef<double> coefficients) {
  const Expr u = (x - (first + last) / 2) * (2 / (last - first));
  Expr sum = floatLiteral(coefficients.front());
  for (const double coefficient : coefficients.drop_front()) sum = sum * u + coefficient;
  return sum;
}

/// erfc(|x|) * exp(x * x + shift), with nothing to overflow on the way.
Expr scaledErfcTail(const Expr& x, const Term& shift) {
  const Expr t = 2 / (2 + abs(x));
  const Expr fit = polynomial(
      t, 0, 1,
      {8.00073816e-06, 0.000333735894, -0.000227910966, -0.00204873476, 0.00179406625,
       0.00870381204, -0.00988001932, -0.0468748882, 0.0473438876, 0.672642217, -0.671794092});
  return t * exp(fit + shift);
}

Expr erfc(const Expr& x) {
  const Expr tail = scaledErfcTail(x, -(x * x));
  return where(x < 0, 2 - tail, tail);
}

Expr erfcx(const Expr& x) {
  const Expr tail = scaledErfcTail(x, 0);
  return where(x < 0, 2 * exp(x * x) - tail, tail);
}

Expr logNormalCdf(const Expr& x) {
  const Expr t = x * (1 / sqrt2);
  const Expr tail = scaledErfcTail(t, 0) * 0.5;
  return where(x < 0, log(tail) - t * t, log1p(-tail * exp(-(t * t))));
}

/// `nearness` is 1 - x * x, which a caller may know better than that formula would give it.
Expr erfinvWith(const Expr& x, const Expr& nearness) {
  const Expr w = -log(nearness);
  const Expr middle =
      polynomial(w, 0, 5,
                 {3.55313789e-05, 0.000209060582, -0.000845545939, -0.000428089022, 0.00852917636,
                  -0.019589822, -0.026108686, 0.616601896, 1.50140936});
  const Expr ends =
      polynomial(sqrt(w), 2.2, 4.1,
                 {7.22818906e-05, -0.000103980591, -0.000231868034, 0.000932453047, -0.00181122629,
                  0.00282719791, -0.00423194873, 0.00601634299, 0.953858265, 2.9834174});
  const Expr farEnds = sqrt(w) * polynomial(rsqrt(w), 0.09, 0.25,
                                            {1.17508362e-05, -6.91917032e-05, 0.000472902462,
                                             -0.000592144756, -0.0158692802, 0.97599194});
  return x *
         where(equal(nearness, 0), kInfinity, where(w < 5, middle, where(w < 16, ends, farEnds)));
}

Expr erfinv(const Expr& x) { return erfinvWith(x, (1 - x) * (1 + x)); }

Expr normalQuantile(const Expr& p) { return sqrt2 * erfinvWith(2 * p - 1, 4 * p * (1 - p)); }

/// From here on, Stirling's series is as exact as a float. A smaller argument is raised by as much.
constexpr int kStirlingStart = 4;

/// The distance from the nearest whole number, as an angle. Reflections need only that.
Expr angleFromWhole(const Expr& x) { return (x - unary(ExprKind::Round, x)) * pi; }

Expr lgamma(const Expr& given) {
  const Expr x = where(given < 0, 1 - given, given);
  const Expr isSmall = x < kStirlingStart;
  Expr skipped = x;
  for (int i = 1; i < kStirlingStart; ++i) skipped = skipped * (x + i);
  const Expr y = where(isSmall, x + kStirlingStart, x);
  const Expr r = 1 / y;
  const Expr series = r * (1.0 / 12 - r * r * (1.0 / 360 - r * r * (1.0 / 1260)));
  const Expr value = (y - 0.5) * (log(y) - 1) + (std::log(2 * pi) - 1) / 2 + series -
                     where(isSmall, log(skipped), 0);
  const Expr reflected =
      std::log(pi) - log(abs(unary(ExprKind::Sin, angleFromWhole(given)))) - value;
  return where(equal(abs(given), kInfinity), kInfinity, where(given < 0, reflected, value));
}

Expr digamma(const Expr& given) {
  const Expr x = where(given < 0, 1 - given, given);
  Expr skipped = 1 / x;
  for (int i = 1; i < kStirlingStart; ++i) skipped = skipped + 1 / (x + i);
  const Expr r = 1 / (x + kStirlingStart);
  const Expr series = r * (0.5 + r * (1.0 / 12 - r * r * (1.0 / 120 - r * r * (1.0 / 252))));
  const Expr value = log(x + kStirlingStart) - series - skipped;
  const Expr angle = angleFromWhole(given);
  const Expr reflected = where(equal(angle, 0), kNan, value - pi / unary(ExprKind::Tan, angle));
  return where(given < 0, reflected, value);
}

Expr besselI0(const Expr& x) { return scaledBesselI0(x) * exp(abs(x)); }

Expr scaledBesselI1(const Expr& x) {
  const Expr t = 3 / (3 + abs(x));
  return where(equal(t, 0), 0, x * t) * sqrt(t) *
         polynomial(t, 0, 1,
                    {0.00137356863, 0.000736143793, -0.00708114453, -0.00211627197, 0.01662062,
                     0.000430764551, -0.0248691456, 0.00731819659, 0.0309721252, -0.0188836693,
                     -0.0489173634, 0.0214008024, 0.134719584, 0.202725858, 0.185570009});
}

Expr besselI1(const Expr& x) { return scaledBesselI1(x) * exp(abs(x)); }

}  // namespace

Expr scaledBesselI0(const Expr& x) {
  const Expr t = 3 / (3 + abs(x));
  return sqrt(t) *
         polynomial(t, 0, 1,
                    {-0.000995581325, -0.0042151973, 0.00705914296, 0.0178482395, -0.0223400211,
                     -0.0330599129, 0.0445731865, 0.0401592454, -0.0696839451, -0.0606610226,
                     0.0910830207, 0.204790452, 0.221814474, 0.219973282, 0.343654461});
}

void addSpecial(OperatorTable& table) {
  for (const auto& [name, function] : {std::pair("aten.erfc", &erfc),
                                       {"aten.erfinv", &erfinv},
                                       {"aten.lgamma", &lgamma},
                                       {"aten.digamma", &digamma},
                                       {"aten.i0", &besselI0},
                                       {"aten.special_modified_bessel_i0", &besselI0},
                                       {"aten.special_i0e", &scaledBesselI0},
                                       {"aten.special_i1", &besselI1},
                                       {"aten.special_modified_bessel_i1", &besselI1},
                                       {"aten.special_i1e", &scaledBesselI1},
                                       {"aten.special_erfcx", &erfcx},
                                       {"aten.special_log_ndtr", &logNormalCdf},
                                       {"aten.special_ndtri", &normalQuantile}}) {
    table.add({name}, pointwise([function = function](const Point& x) { return function(x[0]); }));
  }
}

}  // namespace vkc::lowering
