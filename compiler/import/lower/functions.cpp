// Transcendental functions and activations, each in a form that keeps its range and precision.

#include <cmath>
#include <numbers>

#include "compiler/import/lower/pointwise.h"

namespace vkc::lowering {
namespace {

using std::numbers::ln2;

/// Beyond this, x * x + 1 is x * x in binary32.
constexpr double kLarge = 1e8;

Expr atan2(const Term& y, const Term& x) { return binary(ExprKind::Atan2, y, x); }
Expr sigmoid(const Expr& x) { return unary(ExprKind::Sigmoid, x); }
Expr tanh(const Expr& x) { return unary(ExprKind::Tanh, x); }
Expr withSignOf(const Expr& sign, const Expr& magnitude) {
  return where(unary(ExprKind::FloatToBits, sign) < 0, -magnitude, magnitude);
}

Expr cosineOfArcsine(const Expr& x) { return sqrt((1 - x) * (1 + x)); }

/// exp(|x|) / 2, which is finite for a little longer than exp(|x|).
Expr halfExp(const Expr& x) {
  const Expr root = exp(abs(x) * 0.5);
  return root * minimum(root * 0.5, 1e30);
}

Expr sinh(const Expr& x) {
  const Expr t = expm1(abs(x));
  return withSignOf(x, where(abs(x) < 20, (t + t / (t + 1)) * 0.5, halfExp(x)));
}

Expr cosh(const Expr& x) { return halfExp(x) + exp(-abs(x)) * 0.5; }

Expr asinh(const Expr& x) {
  const Expr a = abs(x);
  return withSignOf(x, where(a > kLarge, log(a) + ln2, log1p(a + a * a / (1 + sqrt(1 + a * a)))));
}

Expr acosh(const Expr& x) {
  const Expr near = log1p(x - 1 + sqrt((x - 1) * (x + 1)));
  return where(x < 1, kNan, where(x > kLarge, log(x) + ln2, near));
}

Expr hypot(const Point& x) {
  const Expr larger = maximum(abs(x[0]), abs(x[1]));
  const Expr ratio = where(larger > 0, minimum(abs(x[0]), abs(x[1])) / larger, 0);
  return where(equal(abs(x[0]), kInfinity) | equal(abs(x[1]), kInfinity), kInfinity,
               larger * sqrt(1 + ratio * ratio));
}

Expr gelu(const Point& point) {
  const Expr x = point[0];
  if (point.args().text(1) != "tanh") {
    return x * 0.5 * (1 + unary(ExprKind::Erf, x * (1 / std::numbers::sqrt2)));
  }
  return x * 0.5 * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

Expr elu(const Point& x) {
  const Expr negative = expm1(x[0] * x.valueOr(3, 1)) * x.valueOr(1, 1);
  return where(x[0] > 0, x[0], negative) * x.valueOr(2, 1);
}

Expr hardSigmoid(const Expr& x) { return clamp(x + 3, 0, 6) * (1.0 / 6); }

Expr softplus(const Point& x) {
  const Expr scaled = x[0] * x.valueOr(1, 1);
  return where(scaled > x.valueOr(2, 20), x[0], log1p(exp(scaled)) / x.valueOr(1, 1));
}

Expr logit(const Point& x) {
  const Expr p = x.args().has(1) ? where(x[0] < x[1], x[1], minimum(x[0], 1 - x[1])) : x[0];
  return log(p / (1 - p));
}

Expr logAddExp(const Expr& a, const Expr& b) {
  return maximum(a, b) + where(equal(a, b), ln2, log1p(exp(-abs(a - b))));
}

/// Each step doubles the run that an element has summed. One shift for the whole line, as a softmax
/// has, would lose its small beginnings.
Results logCumSumExp(Builder& b, const Arguments& args) {
  Value sums = args.tensor(0);
  if (sums.rank() == 0) return {sums};
  const unsigned axis = args.axis(1, sums.rank());
  for (int64_t run = 1; run < sums.extent(axis).max(); run *= 2) {
    sums = b.map(sums.dtype, sums.shape(), [&](const Indices& at) {
      const Expr earlier = sums.at(replaced(at, axis, at[axis] - run));
      return where(nonNegative(at[axis] - run), logAddExp(earlier, sums.at(at)), sums.at(at));
    });
  }
  return {sums};
}

void addUnary(OperatorTable& table, llvm::StringRef name, Expr (*function)(const Expr&)) {
  table.add({name}, pointwise([function](const Point& x) { return function(x[0]); }));
}

}  // namespace

void addFunctions(OperatorTable& table) {
  for (const auto& [name, op] : {std::pair("aten.sqrt", ExprKind::Sqrt),
                                 {"aten.rsqrt", ExprKind::Rsqrt},
                                 {"aten.exp", ExprKind::Exp},
                                 {"aten.expm1", ExprKind::Expm1},
                                 {"aten.log", ExprKind::Log},
                                 {"aten.log1p", ExprKind::Log1p},
                                 {"aten.sin", ExprKind::Sin},
                                 {"aten.cos", ExprKind::Cos},
                                 {"aten.tan", ExprKind::Tan},
                                 {"aten.tanh", ExprKind::Tanh},
                                 {"aten.sigmoid", ExprKind::Sigmoid},
                                 {"aten.erf", ExprKind::Erf}}) {
    table.add({name}, pointwise([op = op](const Point& x) { return unary(op, x[0]); }));
  }
  addUnary(table, "aten.exp2", [](const Expr& x) { return binary(ExprKind::Pow, 2, x); });
  addUnary(table, "aten.log2", [](const Expr& x) { return log(x) / ln2; });
  addUnary(table, "aten.log10", [](const Expr& x) { return log(x) / std::numbers::ln10; });
  addUnary(table, "aten.asin", [](const Expr& x) { return atan2(x, cosineOfArcsine(x)); });
  addUnary(table, "aten.acos", [](const Expr& x) { return atan2(cosineOfArcsine(x), x); });
  addUnary(table, "aten.atan", [](const Expr& x) { return atan2(x, 1); });
  addUnary(table, "aten.sinh", sinh);
  addUnary(table, "aten.cosh", cosh);
  addUnary(table, "aten.asinh", asinh);
  addUnary(table, "aten.acosh", acosh);
  addUnary(table, "aten.atanh", [](const Expr& x) { return (log1p(x) - log1p(-x)) * 0.5; });
  table.add({"aten.atan2"}, pointwise([](const Point& x) { return atan2(x[0], x[1]); }));
  table.add({"aten.logit"}, pointwise(logit));
  table.add({"aten.logcumsumexp"}, inFullPrecision(logCumSumExp));
  table.add({"aten.hypot"}, pointwise(hypot));
  table.add({"aten.copysign.Tensor", "aten.copysign.Scalar"},
            pointwise([](const Point& x) { return withSignOf(x[1], abs(x[0])); }));

  addUnary(table, "aten.relu", [](const Expr& x) { return maximum(x, 0); });
  addUnary(table, "aten.silu", [](const Expr& x) { return x * sigmoid(x); });
  addUnary(table, "aten.hardsigmoid", hardSigmoid);
  addUnary(table, "aten.hardswish", [](const Expr& x) { return x * hardSigmoid(x); });
  table.add({"aten.gelu"}, pointwise(gelu));
  table.add({"aten.elu"}, pointwise(elu));
  table.add({"aten.softplus"}, pointwise(softplus));
  table.add({"aten.leaky_relu", "aten._prelu_kernel"}, pointwise([](const Point& x) {
              return where(x[0] > 0, x[0], x[0] * x.valueOr(1, 0.01));
            }));
  table.add({"aten.hardshrink"}, pointwise([](const Point& x) {
              return where(abs(x[0]) <= x.valueOr(1, 0.5), 0, x[0]);
            }));
}

}  // namespace vkc::lowering
