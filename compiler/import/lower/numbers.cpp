// Sizes, the items of tensors, arithmetic on them, and assertions. What follows from the
// symbols stays a formula that the runtime evaluates; the GPU computes the rest.

#include <cmath>
#include <numeric>

#include "compiler/import/operator_table.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

/// A number as a formula over a constant, if it is one.
struct Fraction {
  IntExpr numerator;
  int64_t denominator = 1;
};

/// Enough for a sample rate, and small enough that a product of two cannot overflow.
constexpr int64_t kMaxDenominator = 1 << 20;
/// Formulas are in 64 bits. What may need more is left to the GPU, which checks integers.
constexpr double kMaxFormula = 0x1p60;

double magnitudeOf(const IntExpr& formula) {
  const Range range = formula.range();
  return static_cast<double>(std::max({-range.min, range.max, std::abs(formula.offset())}));
}

/// The number `numerator / denominator`, in lowest terms.
Number reduced(ScalarType type, const IntExpr& numerator, int64_t denominator) {
  int64_t common = std::gcd(denominator, numerator.offset());
  for (const IntExpr::Term& term : numerator.terms()) common = std::gcd(common, term.coefficient);
  return {type, floorDiv(numerator, common), denominator / common};
}

/// A number that the GPU computes. An integer gets a node of its own, to be worked out in 64 bits.
Number computedNumber(Builder& b, const Expr& value) {
  return Number::ofExpr(value->type == ScalarType::Int ? b.full(DType::I64, {}, value).at({})
                                                       : value);
}

std::optional<Fraction> fractionOf(const Number& number) {
  if (number.symbolic && number.type == ScalarType::Bool) {
    return Fraction{min(max(*number.symbolic + 1, 0), 1)};
  }
  if (number.symbolic) {
    if (number.denominator > kMaxDenominator) return std::nullopt;
    return Fraction{*number.symbolic, number.denominator};
  }
  for (int64_t denominator = 1; number.real && denominator <= kMaxDenominator; denominator *= 2) {
    const double numerator = *number.real * static_cast<double>(denominator);
    if (numerator == std::trunc(numerator) && std::abs(numerator) <= kMaxInt) {
      return Fraction{static_cast<int64_t>(numerator), denominator};
    }
  }
  return std::nullopt;
}

/// Two numbers over one denominator.
struct Operands {
  IntExpr a, b;
  int64_t denominator;
  ScalarType type;

  Number with(const IntExpr& numerator) const { return reduced(type, numerator, denominator); }
};

using Symbolic = std::optional<Number> (*)(const Operands&);
using Computed = Expr (*)(const Term&, const Term&);

Lowering arithmetic(Symbolic symbolic, Computed computed) {
  return [=](Builder& builder, const Arguments& args) -> Results {
    const Number left = args.number(0);
    const Number right = args.number(1);
    const ScalarType type = std::max({left.type, right.type, ScalarType::Int});
    const std::optional<Fraction> a = fractionOf(left);
    const std::optional<Fraction> b = fractionOf(right);
    const auto fits = [](const Fraction& x, const Fraction& other) {
      return magnitudeOf(x.numerator) * static_cast<double>(other.denominator) < kMaxFormula;
    };
    if (a && b && fits(*a, *b) && fits(*b, *a)) {
      const std::optional<Number> result =
          symbolic({a->numerator * b->denominator, b->numerator * a->denominator,
                    a->denominator * b->denominator, type});
      if (result) return {*result};
    }
    return {computedNumber(builder, computed(left.as(type), right.as(type)))};
  };
}

std::optional<Number> product(const Operands& x) {
  const Number a = x.with(x.a);
  const Number b = x.with(x.b);
  if (magnitudeOf(*a.symbolic) * magnitudeOf(*b.symbolic) >= kMaxFormula) return std::nullopt;
  return reduced(x.type, *a.symbolic * *b.symbolic, a.denominator * b.denominator);
}

std::optional<Number> quotient(const Operands& x) {
  if (!x.b.isConstant() || x.b.offset() <= 0) return std::nullopt;
  return reduced(ScalarType::Float, x.a, x.b.offset());
}

std::optional<Number> power(const Operands& x) {
  const int64_t exponent = x.b.constant().value_or(-1);
  if (x.denominator != 1 || exponent < 0 || exponent > 4) return std::nullopt;
  if (std::pow(magnitudeOf(x.a), exponent) >= kMaxFormula) return std::nullopt;
  return x.with(elementCount(Shape(exponent, x.a)));
}

Lowering logic(IntExpr (*symbolic)(const IntExpr&, const IntExpr&), Computed computed) {
  return [=](Builder&, const Arguments& args) -> Results {
    const Number a = args.number(0);
    const Number b = args.number(1);
    refuseUnless(a.type == ScalarType::Bool && b.type == ScalarType::Bool, "it takes booleans");
    if (a.symbolic && b.symbolic)
      return {Number::whenNonNegative(symbolic(*a.symbolic, *b.symbolic))};
    return {Number::ofExpr(computed(a.as(ScalarType::Bool), b.as(ScalarType::Bool)))};
  };
}

Results negation(Builder& /*b*/, const Arguments& args) {
  const Number x = args.number(0);
  if (x.symbolic && x.type == ScalarType::Bool) return {Number::whenNonNegative(-*x.symbolic - 1)};
  return {Number::ofExpr(~x.as(ScalarType::Bool))};
}

Results choice(Builder& /*b*/, const Arguments& args) {
  return {chosenNumber(args.number(0), args.number(1), args.number(2))};
}

Results asFloat(Builder& /*b*/, const Arguments& args) {
  const Number x = args.number(0);
  const std::optional<Fraction> exact = fractionOf(x);
  if (exact) return {Number{ScalarType::Float, exact->numerator, exact->denominator}};
  return {Number::ofExpr(x.as(ScalarType::Float))};
}

Lowering asInteger(ExprKind rounding) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Number x = args.number(0);
    const std::optional<Fraction> exact = fractionOf(x);
    if (!exact) {
      return {x.type == ScalarType::Int
                  ? x
                  : computedNumber(b, toInt(unary(rounding, x.as(ScalarType::Float))))};
    }
    const IntExpr down = floorDiv(exact->numerator, exact->denominator);
    const IntExpr up = ceilDiv(exact->numerator, exact->denominator);
    if (rounding == ExprKind::Trunc) return {Number::ofInt(max(down, 0) + min(up, 0))};
    return {Number::ofInt(rounding == ExprKind::Floor ? down : up)};
  };
}

/// Python's round(), whose ties go to the even neighbour.
Results rounded(Builder& b, const Arguments& args) {
  refuseUnless(args.count() == 1 || !args.has(1), "it rounds only to a whole number");
  const Number x = args.number(0);
  const std::optional<Fraction> exact = fractionOf(x);
  if (!exact) return asInteger(ExprKind::Round)(b, args);
  // Among half-way points, every other one rounds up.
  const IntExpr twice = exact->numerator * 2;
  const int64_t period = 4 * exact->denominator;
  return {Number::ofInt(floorDiv(twice + exact->denominator * 3 - 1, period) +
                        floorDiv(twice + exact->denominator, period))};
}

/// The input, and the row-major position in it, that a tensor of one element is a view of.
std::optional<std::pair<unsigned, unsigned>> inputElementOf(const Value& x) {
  constexpr unsigned kMaxViews = 16;
  const Node* node = x.node;
  Indices at(x.rank(), 0);
  for (unsigned i = 0; i < kMaxViews && node->primitive == Primitive::Map; ++i) {
    const Expr& value = node->result;
    if (value->kind != ExprKind::Load || !value->operands.empty()) break;
    Indices source;
    for (const IntExpr& index : value->indices) source.push_back(index.at(at));
    at = std::move(source);
    node = value->source;
  }
  if (node->primitive != Primitive::Input) return std::nullopt;
  const IntExpr position = flatten(at, node->shape);
  if (!position.isConstant() || position.offset() < 0) return std::nullopt;
  return std::pair(node->index, position.offset());
}

Results item(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  b.requireEqual(elementCount(x.shape()), 1, "the number of elements and 1");
  const Expr element = x.at(Indices(x.rank(), 0));
  if (const std::optional<IntExpr> formula = closedForm(element)) return {Number::ofInt(*formula)};
  const auto source = x.type() == ScalarType::Int ? inputElementOf(x) : std::nullopt;
  if (!source) {
    // A user who states bounds wants a size. Any other number stays on the GPU until it is used as
    // one.
    const std::optional<Range> stated = args.result().bounds;
    const bool isSize =
        x.type() == ScalarType::Int && stated && stated->min > kMinInt && stated->max < kMaxInt;
    return {isSize ? Number::ofInt(b.sizeFrom(element, stated)) : Number::ofExpr(element)};
  }

  const Range bounds = args.result().bounds.value_or(Range{kMinInt, kMaxInt});
  Function& function = b.function();
  Symbol symbol{
      concat(function.inputs[source->first].name, "[", source->second, "]"),
      {std::clamp(bounds.min, kMinInt, kMaxInt), std::clamp(bounds.max, kMinInt, kMaxInt)},
      source->first,
      true,
      source->second};
  function.symbols.push_back(symbol);
  return {Number::ofInt(IntExpr::symbol(function.symbols.size() - 1, symbol.range))};
}

Results assertNumber(Builder& b, const Arguments& args) {
  const Number holds = args.number(0);
  const std::string message = args.text(1).str();
  if (holds.symbolic && holds.type == ScalarType::Bool) {
    b.require(*holds.symbolic, message);
  } else {
    b.check(
        {}, [&](const Indices&) { return ~holds.as(ScalarType::Bool); }, message);
  }
  return {};
}

Results assertTensor(Builder& b, const Arguments& args) {
  const Value holds = args.tensor(0);
  b.check(
      holds.shape(), [&](const Indices& at) { return ~toBool(holds.at(at)); },
      args.has(1) ? args.text(1) : "an assertion failed");
  return {};
}

Results nothing(Builder& /*b*/, const Arguments& /*args*/) { return {}; }

void addSizes(OperatorTable& table) {
  table.add({"aten.sym_size.int"}, [](Builder&, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    return {Number::ofInt(x.extent(args.axis(1, x.rank())))};
  });
  table.add({"aten.sym_numel"}, [](Builder&, const Arguments& args) -> Results {
    return {Number::ofInt(elementCount(args.tensor(0).shape()))};
  });
  table.add({"aten._local_scalar_dense"}, item);
  table.add({"aten._assert_scalar"}, assertNumber);
  table.add({"aten._assert_async", "aten._assert_async.msg"}, assertTensor);
  // What these state is in the symbols' bounds and the values' types already.
  table.add({"aten._assert_tensor_metadata", "aten.sym_constrain_range",
             "aten.sym_constrain_range_for_size"},
            nothing);
}

template <ExprKind kOp>
Expr computed(const Term& a, const Term& b) {
  return binary(kOp, a, b);
}

}  // namespace

Number chosenNumber(const Number& condition, const Number& a, const Number& b) {
  const std::optional<Fraction> chosen = fractionOf(condition);
  if (chosen && a.symbolic && b.symbolic && a.type == b.type && a.type != ScalarType::Float) {
    return {a.type, *b.symbolic + (*a.symbolic - *b.symbolic) * chosen->numerator};
  }
  const ScalarType type = std::max(a.type, b.type);
  return Number::ofExpr(select(condition.as(ScalarType::Bool), a.as(type), b.as(type)));
}

void addNumbers(OperatorTable& table) {
  addSizes(table);
  const auto add = [&](llvm::StringRef name, Computed computed, Symbolic symbolic) {
    table.add({name}, arithmetic(symbolic, computed));
  };
  using Result = std::optional<Number>;
  add("sym.add", operator+, [](const Operands& x) -> Result { return x.with(x.a + x.b); });
  add("sym.sub", operator-, [](const Operands& x) -> Result { return x.with(x.a - x.b); });
  add("sym.mul", operator*, product);
  add("sym.pow", computed<ExprKind::Pow>, power);
  add("sym.min", minimum, [](const Operands& x) -> Result { return x.with(min(x.a, x.b)); });
  add("sym.max", maximum, [](const Operands& x) -> Result { return x.with(max(x.a, x.b)); });
  add("sym.mod", computed<ExprKind::Remainder>,
      [](const Operands& x) -> Result { return x.with(mod(x.a, x.b)); });
  add("sym.floordiv", computed<ExprKind::FloorDiv>,
      [](const Operands& x) -> Result { return x.with(floorDiv(x.a, x.b) * x.denominator); });
  add(
      "sym.truediv",
      [](const Term& a, const Term& b) { return toFloat(a.beside(b)) / toFloat(b.beside(a)); },
      quotient);

  add("sym.ge", operator>=,
      [](const Operands& x) -> Result { return Number::whenNonNegative(x.a - x.b); });
  add("sym.le", operator<=,
      [](const Operands& x) -> Result { return Number::whenNonNegative(x.b - x.a); });
  add("sym.gt", operator>,
      [](const Operands& x) -> Result { return Number::whenNonNegative(x.a - x.b - 1); });
  add("sym.lt", operator<,
      [](const Operands& x) -> Result { return Number::whenNonNegative(x.b - x.a - 1); });
  add("sym.eq", equal, [](const Operands& x) -> Result {
    return Number::whenNonNegative(min(x.a - x.b, x.b - x.a));
  });
  add("sym.ne", notEqual, [](const Operands& x) -> Result {
    return Number::whenNonNegative(max(x.a - x.b, x.b - x.a) - 1);
  });
  table.add({"sym.and"}, logic(min, operator&));
  table.add({"sym.or"}, logic(max, operator|));
  table.add({"sym.not"}, negation);
  table.add({"sym.ite"}, choice);
  table.add({"sym.float"}, asFloat);
  table.add({"sym.floor"}, asInteger(ExprKind::Floor));
  table.add({"sym.ceil"}, asInteger(ExprKind::Ceil));
  table.add({"sym.trunc"}, asInteger(ExprKind::Trunc));
  table.add({"sym.round"}, rounded);
  table.add({"sym.sqrt"}, [](Builder&, const Arguments& args) -> Results {
    return {Number::ofExpr(sqrt(args.number(0).as(ScalarType::Float)))};
  });
}

}  // namespace vkc::lowering
