// Random operators. They have PyTorch's distributions, but not its values.

#include <cmath>
#include <numbers>

#include "compiler/import/lower/pointwise.h"
#include "compiler/ir/core/binary_search.h"

namespace vkc::lowering {
namespace {

using std::numbers::pi;

Draw nextDraw(Builder& b, const Arguments& args) {
  // The exporter records an object by its name.
  for (unsigned i = 0; i < args.count(); ++i) {
    refuseUnless(!args.isText(i), "a bundle has one generator, which the app seeds; leave out ",
                 "`generator=`, or keep numbers that must not change in a buffer");
  }
  return b.generator().next(b);
}

/// In [0, 1), and exact in `dtype`.
Expr uniform(const Expr& word, DType dtype = DType::F32) {
  const int digits = dtype == DType::F16 ? 11 : dtype == DType::BF16 ? 8 : 24;
  return toFloat(word & ((1 << digits) - 1)) * std::ldexp(1.0, -digits);
}

/// In (0, 1/2], with every digit near 0. The sign of the word is left to say which tail it is.
Expr tailProbability(const Expr& word) { return (toFloat(word & kMaxInt) + 0.5) * 0x1p-32; }

/// Of mean 1. It is positive and finite.
Expr exponential(const Expr& word) {
  const Expr tail = tailProbability(word);
  return -where(word < 0, log(tail), log1p(-tail));
}

/// By the Box-Muller transform.
Expr normal(const RandomWords& words) {
  return sqrt(2 * exponential(words[0])) *
         unary(ExprKind::Cos, (uniform(words[1]) - 0.5) * (2 * pi));
}

using ShapeOf = std::function<Shape(Builder&, const Arguments&)>;
using Distribution = std::function<Expr(const Point&, const RandomWords&)>;

ShapeOf sizesAt(unsigned i) {
  return [i](Builder& b, const Arguments& args) {
    Shape shape = args.sizes(i);
    for (const IntExpr& extent : shape) b.require(extent, "a size must not be negative");
    return shape;
  };
}

/// Computes in floats.
Lowering sampled(ShapeOf shapeOf, Distribution distribution) {
  return [shapeOf = std::move(shapeOf), distribution = std::move(distribution)](
             Builder& b, const Arguments& args) -> Results {
    const Draw draw = nextDraw(b, args);
    const Shape shape = shapeOf(b, args);
    const DType dtype = args.resultType();
    const Value values =
        b.map(dtype == DType::I64 ? DType::F32 : dtype, shape, [&](const auto& at) {
          return wrapTo(distribution(Point(args, at, ScalarType::Float), draw.at(at, shape)),
                        dtype);
        });
    if (values.dtype == dtype) return {values};
    return {b.map(dtype, shape, [&](const Indices& at) { return values.at(at); })};
  };
}

Expr unitUniform(const Point& x, const RandomWords& words) {
  return uniform(words[0], x.args().resultType());
}

/// The upper end is left out, even where rounding would reach it.
Expr uniformBetween(const Point& x, const RandomWords& words) {
  const DType dtype = x.args().resultType();
  const Expr value = castTo(x[1] + unitUniform(x, words) * (x[2] - x[1]), dtype);
  return where(value < castTo(x[2], dtype), value, x[1]);
}

Expr standardNormal(const Point& /*x*/, const RandomWords& words) { return normal(words); }

/// The standard deviation is the argument after the mean.
Distribution normalAround(unsigned mean) {
  return [mean](const Point& x, const RandomWords& words) {
    return x[mean] + x[mean + 1] * normal(words);
  };
}

Expr cauchy(const Point& x, const RandomWords& words) {
  const Expr size = 1 / unary(ExprKind::Tan, tailProbability(words[0]) * pi);
  return x[1] + x[2] * where(words[0] < 0, -size, size);
}

Expr geometric(const Point& x, const RandomWords& words) {
  return floor(exponential(words[0]) / -log1p(-x[1])) + 1;
}

Lowering bernoulli(unsigned probability) {
  return [probability](Builder& b, const Arguments& args) {
    const Item p = args.item(probability);
    b.check(
        p.shape(),
        [&](const Indices& at) {
          const Expr each = p.broadcastAt(at, ScalarType::Float);
          return ~((each >= 0) & (each <= 1));
        },
        "a probability is not between 0 and 1");
    return sampled(pointwiseShape, [&](const Point& x, const RandomWords& words) {
      return uniform(words[0]) < x[probability];
    })(b, args);
  };
}

Results dropout(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const double p = args.real(1);
  if (p == 0 || (args.has(2) && !args.flag(2))) {
    return {x, b.full(DType::Bool, x.shape(), boolLiteral(true))};
  }
  const Draw draw = nextDraw(b, args);
  const Value kept = b.map(DType::Bool, x.shape(), [&](const Indices& at) {
    return uniform(draw.at(at, x.shape())[0]) >= p;
  });
  return {b.map(x.dtype, x.shape(),
                [&](const Indices& at) {
                  return toFloat(x.at(at)) * where(kept.at(at), p < 1 ? 1 / (1 - p) : 0, 0);
                }),
          kept};
}

/// A leaky ReLU whose slope is random in training mode, and otherwise the mean of its bounds.
Results randomLeakyRelu(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Draw draw = args.flag(4) ? nextDraw(b, args) : Draw();
  const Value factors = b.map(x.dtype, x.shape(), [&](const Indices& at) {
    const Expr share = draw.state ? uniform(draw.at(at, x.shape())[0]) : floatLiteral(0.5);
    return where(x.at(at) > 0, 1, args.real(2) + share * (args.real(3) - args.real(2)));
  });
  return {b.map(x.dtype, x.shape(), [&](const Indices& at) { return x.at(at) * factors.at(at); }),
          draw.state ? factors : args.tensor(1)};
}

/// A 64-bit fraction times `count`, rounded down. `count` is unsigned, and 0 stands for 2^32.
Expr below(const Expr& count, const RandomWords& words) {
  const auto asSigned = [](const Expr& x) { return binary(ExprKind::Xor, x, kMinInt); };
  const Expr low = words[0] * count;
  const Expr carries = asSigned(low + binary(ExprKind::MulHigh, words[1], count)) < asSigned(low);
  return where(equal(count, 0), words[0],
               binary(ExprKind::MulHigh, words[0], count) + toInt(carries));
}

/// Integers before argument `end`. They start at the argument before that, or else at 0.
Lowering integers(ShapeOf shapeOf, unsigned end, bool hasStart) {
  return [=, shapeOf = std::move(shapeOf)](Builder& b, const Arguments& args) -> Results {
    const Draw draw = nextDraw(b, args);
    const Shape shape = shapeOf(b, args);
    const auto bound = [&](unsigned i, int shift) {
      const std::optional<IntExpr> known =
          args.isTensor(i) ? std::nullopt : args.number(i).symbolic;
      if (!known) return args.item(i).broadcastAt({}, ScalarType::Int) + shift;
      refuseUnless(fitsInt((*known + shift).range()), "a bound does not fit in 32 bits");
      return indexValue(*known + shift);
    };
    const Expr first = hasStart ? bound(end - 1, 0) : intLiteral(0);
    const Expr last = bound(end, -1);
    b.check(
        {}, [&](const Indices&) { return last < first; }, "there is no integer to choose from");
    // The clamp changes nothing, but proves the range.
    const Value values = b.map(DType::I32, shape, [&](const Indices& at) {
      return clamp(first + below(last - first + 1, draw.at(at, shape)), first, last);
    });
    const DType dtype = args.resultType();
    return {b.map(dtype, shape, [&](const Indices& at) { return castTo(values.at(at), dtype); })};
  };
}

/// The positions along the last axis, from that of the largest key down.
Value ranking(Builder& b, const Value& keys) {
  Node node = makeNode(Primitive::Sort, ScalarType::Int, keys.shape(), {},
                       {keys.at(coordinatesOf(keys.shape()))});
  node.axes = {keys.rank() - 1};
  node.descending = true;
  return b.add(std::move(node), DType::I64);
}

Results permutation(Builder& b, const Arguments& args) {
  const Draw draw = nextDraw(b, args);
  const Shape shape = sizesAt(0)(b, args);
  refuseUnless(shape.size() == 1, "it takes one length");
  const Value order = ranking(
      b, b.map(DType::I32, shape, [&](const Indices& at) { return draw.at(at, shape)[0]; }));
  return {b.map(args.resultType(), shape, [&](const Indices& at) { return order.at(at); })};
}

/// The largest weight of each row. The run fails unless each row is a distribution.
Value checkWeights(Builder& b, const Value& weights) {
  const Space rows(removed(weights.shape(), weights.rank() - 1), {weights.shape().back()});
  const Expr weight = toFloat(weights.at(joined(rows.outer, rows.inner)));
  const Value largest =
      b.reduce(Combiner::Max, DType::F32, rows, where(weight >= 0, weight, kInfinity));
  b.check(
      rows.shape,
      [&](const Indices& at) { return (largest.at(at) <= 0) | equal(largest.at(at), kInfinity); },
      "the probabilities are all zero, or one is negative, infinite or NaN");
  return largest;
}

/// By the Gumbel-max trick: the largest of the log weights plus noise is a sample.
Value sampleDistinct(Builder& b, const Draw& draw, const Value& weights, const Shape& shape) {
  const Value keys = b.map(DType::F32, weights.shape(), [&](const Indices& at) {
    return log(toFloat(weights.at(at))) - log(exponential(draw.at(at, weights.shape())[0]));
  });
  if (shape.back() != 1) {
    const Value order = ranking(b, keys);
    return b.map(DType::I64, shape, [&](const Indices& at) { return order.at(at); });
  }
  const Space space(shape, {weights.shape().back()});
  return b.reduce(Combiner::ArgMax, DType::I64, space,
                  keys.at(replaced(space.outer, keys.rank() - 1, space.inner[0])));
}

/// By a binary search of the running totals, so that many samples cost little more than one.
Value sampleRepeatedly(Builder& b, const Draw& draw, const Value& weights, const Value& largest,
                       const Shape& shape) {
  const Space space(weights.shape());
  const unsigned axis = weights.rank() - 1;
  const IntExpr& length = weights.extent(axis);
  const Expr weight = toFloat(weights.at(space.outer)) / largest.at(removed(space.outer, axis));
  const Value sums = b.scan(Combiner::Sum, DType::F32, space, axis, weight);
  // Sums that were rounded in parallel may fall, or rise at a weight of zero.
  const Value totals =
      b.scan(Combiner::Max, DType::F32, space, axis, where(weight > 0, sums.at(space.outer), 0));
  const Value chosen = b.map(DType::I32, shape, [&](const Indices& at) {
    const Expr whole = totals.at(replaced(at, axis, length - 1));
    const Expr target = uniform(draw.at(at, shape)[0]) * whole;
    Expr passed = intLiteral(0);
    for (const int32_t step : searchStrides(length)) {
      Lookups lookups;
      const IntExpr position = lookups.index(passed + (step - 1), length);
      const Expr total = totals.at(replaced(at, axis, position), lookups.operands);
      passed = where((total <= target) & (total < whole), passed + step, passed);
    }
    return passed;
  });
  return b.map(DType::I64, shape, [&](const Indices& at) { return chosen.at(at); });
}

Results multinomial(Builder& b, const Arguments& args) {
  const Draw draw = nextDraw(b, args);
  const Value weights = args.tensor(0);
  const IntExpr count = args.size(1);
  refuseUnless(weights.rank() > 0, "the probabilities have no dimension");
  b.require(min(count, weights.shape().back()) - 1, "it needs a category, and a sample to draw");
  const Shape shape = replaced(weights.shape(), weights.rank() - 1, count);
  const Value largest = checkWeights(b, weights);
  if (args.flag(2) && count != 1) return {sampleRepeatedly(b, draw, weights, largest, shape)};
  b.require(weights.shape().back() - count, "there are more samples than categories");
  return {sampleDistinct(b, draw, weights, shape)};
}

/// Halves would round a uniform number up to 1, and lose the tails of the others.
void addDistributions(OperatorTable& table) {
  const auto add = [&](std::initializer_list<llvm::StringRef> names, const ShapeOf& shapeOf,
                       const Distribution& distribution) {
    table.add(names, inFullPrecision(sampled(shapeOf, distribution)));
  };
  add({"aten.rand", "aten.rand.generator"}, sizesAt(0), unitUniform);
  add({"aten.rand_like", "aten.rand_like.generator"}, pointwiseShape, unitUniform);
  add({"aten.uniform"}, pointwiseShape, uniformBetween);
  add({"aten.cauchy"}, pointwiseShape, cauchy);
  add({"aten.geometric"}, pointwiseShape, geometric);
  add({"aten.exponential"}, pointwiseShape, [](const Point& x, const RandomWords& words) {
    return exponential(words[0]) / x.valueOr(1, 1);
  });
  add({"aten.log_normal"}, pointwiseShape,
      [](const Point& x, const RandomWords& words) { return exp(normalAround(1)(x, words)); });
}

}  // namespace

void addRandom(OperatorTable& table) {
  addDistributions(table);
  table.add({"aten.randn", "aten.randn.generator"}, sampled(sizesAt(0), standardNormal));
  table.add({"aten.randn_like", "aten.randn_like.generator"},
            sampled(pointwiseShape, standardNormal));
  table.add({"aten.normal.Tensor_float", "aten.normal.float_Tensor", "aten.normal.Tensor_Tensor"},
            sampled(pointwiseShape, normalAround(0)));
  table.add({"aten.normal.float_float"}, sampled(sizesAt(2), normalAround(0)));
  table.add({"aten.normal_functional"}, sampled(pointwiseShape, normalAround(1)));

  constexpr llvm::StringLiteral kNarrow = "The bounds fit in 32 bits.";
  table.add({"aten.randint", "aten.randint.generator"}, integers(sizesAt(1), 0, false), kNarrow);
  table.add({"aten.randint.low", "aten.randint.low_generator"}, integers(sizesAt(2), 1, true),
            kNarrow);
  table.add({"aten.randint_like", "aten.randint_like.generator", "aten.randint_like.Tensor",
             "aten.random.to"},
            integers(pointwiseShape, 1, false), kNarrow);
  table.add({"aten.randint_like.low_dtype", "aten.randint_like.low_generator_dtype"},
            integers(pointwiseShape, 2, true), kNarrow);
  table.add({"aten.randperm", "aten.randperm.generator"}, permutation);
  table.add({"aten.multinomial"}, inFullPrecision(multinomial));

  table.add({"aten.bernoulli"}, bernoulli(0));
  table.add({"aten.bernoulli.p", "aten.bernoulli.Tensor"}, bernoulli(1));
  table.add({"aten.native_dropout"}, dropout);
  table.add({"aten.rrelu_with_noise_functional"}, randomLeakyRelu);
}

}  // namespace vkc::lowering
