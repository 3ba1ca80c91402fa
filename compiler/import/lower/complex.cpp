#include "compiler/import/lower/complex.h"

#include <cstdlib>

#include "compiler/import/lower/pointwise.h"

namespace vkc::lowering {
namespace {

bool isZero(const Expr& x) { return x->kind == ExprKind::Literal && x->value == 0; }

/// A part that is known to be zero adds nothing, even beside an infinity.
Expr times(const Expr& a, const Expr& b) { return isZero(a) ? a : isZero(b) ? b : a * b; }

Complex add(const Complex& a, const Complex& b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}

Complex multiply(const Complex& a, const Complex& b) {
  return {times(a.real, b.real) - times(a.imaginary, b.imaginary),
          times(a.real, b.imaginary) + times(a.imaginary, b.real)};
}

Complex negate(const Complex& z) { return {-z.real, -z.imaginary}; }
Complex conjugate(const Complex& z) { return {z.real, -z.imaginary}; }

/// The larger part, by which both are divided so that their squares stay in range.
Expr scaleOf(const Complex& z) { return maximum(abs(z.real), abs(z.imaginary)); }
Complex shrink(const Complex& z, const Expr& by) { return {z.real / by, z.imaginary / by}; }
Expr squaredSize(const Complex& z) { return z.real * z.real + z.imaginary * z.imaginary; }

Complex divide(const Complex& a, const Complex& b) {
  if (isZero(b.imaginary)) return shrink(a, b.real);
  const Complex unit = shrink(b, scaleOf(b));
  return shrink(multiply(a, conjugate(unit)), squaredSize(unit) * scaleOf(b));
}

Expr magnitude(const Complex& z) {
  const Expr scale = scaleOf(z);
  return where((scale > 0) & (scale < kInfinity), scale * sqrt(squaredSize(shrink(z, scale))),
               scale);
}

Expr angle(const Complex& z) { return binary(ExprKind::Atan2, z.imaginary, z.real); }

Complex polar(const Expr& size, const Expr& turn) {
  return {size * unary(ExprKind::Cos, turn), size * unary(ExprKind::Sin, turn)};
}

Complex power(const Complex& z, const Complex& exponent) {
  if (isZero(exponent.imaginary) && exponent.real->kind == ExprKind::Literal &&
      exponent.real->value == 2) {
    return multiply(z, z);
  }
  const Expr size = magnitude(z);
  return polar(
      binary(ExprKind::Pow, size, exponent.real) * exp(-times(exponent.imaginary, angle(z))),
      times(exponent.real, angle(z)) + times(exponent.imaginary, log(size)));
}

/// A complex number is stored as Python prints it: "2j" or "(1-2j)".
Complex parseNumber(llvm::StringRef text) {
  const std::string whole = text.trim("()").str();
  char* end = nullptr;
  const double first = std::strtod(whole.c_str(), &end);
  if (llvm::StringRef(end) == "j") return {floatLiteral(0), floatLiteral(first)};
  const double second = std::strtod(end, &end);
  refuseUnless(llvm::StringRef(end) == "j", "'", text, "' is not a tensor or a number");
  return {floatLiteral(first), floatLiteral(second)};
}

/// The arguments of a call at one element. One that is left out is 1.
struct ComplexPoint {
  const Arguments& args;
  const Indices& at;

  Complex operator[](unsigned i) const {
    if (!args.has(i)) return {floatLiteral(1), floatLiteral(0)};
    if (args.isText(i)) return parseNumber(args.text(i));
    if (!args.isTensor(i)) return {args.number(i).as(ScalarType::Float), floatLiteral(0)};
    const Value x = args.tensor(i);
    refuseUnless(x.rank() <= at.size(), "a tensor has too many dimensions");
    return complexAt(x, broadcastIndices(at, x.shape()));
  }
};
using Z = const ComplexPoint&;

/// A real result is the real part of `formula`.
Lowering elementwise(Complex (*formula)(Z)) {
  return [formula](Builder& b, const Arguments& args) -> Results {
    const Shape shape = pointwiseShape(b, args);
    const DType dtype = args.resultType();
    const auto element = [&](const Indices& at) { return formula({args, at}); };
    if (args.result().isComplex) return {mapComplex(b, dtype, shape, element)};
    return {b.map(dtype, shape, [&](const Indices& at) {
      const Complex z = element(at);
      return dtype == DType::Bool ? toBool(z.real) | toBool(z.imaginary) : castTo(z.real, dtype);
    })};
  };
}

Complex realOnly(const Expr& x) { return {x, floatLiteral(0)}; }

Lowering filled(unsigned value, Shape (*shapeOf)(const Arguments&)) {
  return [=](Builder& b, const Arguments& args) -> Results {
    return {mapComplex(b, args.resultType(), shapeOf(args), [&](const Indices& at) {
      return ComplexPoint{args, at}[value];
    })};
  };
}

/// An operator that moves or sums elements does so to each part alone.
Lowering onEachPart(const Lowering& lower) {
  return [lower](Builder& b, const Arguments& args) {
    const auto lowerPart = [&](bool isImaginary) {
      const auto resolve = [&](aten::ValueId id) -> Item {
        const Item item = args.resolve(id);
        const Value& x = item.tensor;
        if (!x || x.type() != ScalarType::Float) return item;
        if (isImaginary && !x.isComplex()) return b.full(x.dtype, x.shape(), floatLiteral(0));
        return Value{isImaginary ? x.imaginary : x.node, x.dtype};
      };
      return lower(b, args.resolvedBy(resolve));
    };
    Results results = lowerPart(false);
    const Results imaginary = lowerPart(true);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i].tensor.imaginary = imaginary[i].tensor.node;
    }
    return results;
  };
}

Results asPairs(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  return {b.map(x.dtype, joined(x.shape(), {2}), [&](const Indices& at) {
    const Complex z = complexAt(x, removed(at, x.rank()));
    return select(nonNegative(at.back() - 1), z.imaginary, z.real);
  })};
}

void addArithmetic(OperatorTable& table) {
  const auto define = [&](std::initializer_list<llvm::StringRef> names, Complex (*formula)(Z)) {
    table.addComplex(names, elementwise(formula));
  };
  define({"aten.add.Tensor", "aten.add.Scalar"},
         [](Z x) { return add(x[0], multiply(x[1], x[2])); });
  define({"aten.sub.Tensor", "aten.sub.Scalar"},
         [](Z x) { return add(x[0], negate(multiply(x[1], x[2]))); });
  define({"aten.mul.Tensor", "aten.mul.Scalar"}, [](Z x) { return multiply(x[0], x[1]); });
  define({"aten.div.Tensor", "aten.div.Scalar"}, [](Z x) { return divide(x[0], x[1]); });
  define({"aten.reciprocal"}, [](Z x) { return divide(x[1], x[0]); });
  define({"aten.pow.Tensor_Scalar"}, [](Z x) { return power(x[0], x[1]); });
  define({"aten.neg"}, [](Z x) { return negate(x[0]); });
  define({"aten._conj", "aten._conj_physical"}, [](Z x) { return conjugate(x[0]); });
  define({"aten.abs"}, [](Z x) { return realOnly(magnitude(x[0])); });
  define({"aten.exp"}, [](Z x) { return polar(exp(x[0].real), x[0].imaginary); });
  define({"aten.log"}, [](Z x) { return Complex{log(magnitude(x[0])), angle(x[0])}; });
  define({"aten.polar"}, [](Z x) { return polar(x[0].real, x[1].real); });
  define({"aten.complex"}, [](Z x) { return Complex{x[0].real, x[1].real}; });
  define({"aten._to_copy", "prims.convert_element_type"}, [](Z x) { return x[0]; });
  define({"aten.where.self"}, [](Z x) {
    return Complex{where(x[0].real, x[1].real, x[2].real),
                   where(x[0].real, x[1].imaginary, x[2].imaginary)};
  });
  define({"aten.angle"}, [](Z x) { return realOnly(angle(x[0])); });
  // A real number's angle does not heed the sign of a zero.
  table.add({"aten.angle"}, pointwise([](const Point& x) {
              return binary(ExprKind::Atan2, 0, where(equal(x[0], 0), 1, x[0]));
            }));
}

}  // namespace

Complex complexAt(const Value& x, const Indices& at) {
  return {toFloat(x.at(at)), x.isComplex() ? Value{x.imaginary, x.dtype}.at(at) : floatLiteral(0)};
}

Value mapComplex(Builder& b, DType dtype, const Shape& shape,
                 llvm::function_ref<Complex(const Indices&)> element) {
  Value z = b.map(dtype, shape, [&](const Indices& at) { return element(at).real; });
  z.imaginary = b.map(dtype, shape, [&](const Indices& at) { return element(at).imaginary; }).node;
  return z;
}

Value fromPairs(Builder& b, const Value& pairs) {
  refuseUnless(pairs.rank() > 0 && pairs.shape().back() == 2 && pairs.type() == ScalarType::Float,
               "it needs pairs of floats");
  const Shape shape = removed(pairs.shape(), pairs.rank() - 1);
  return mapComplex(b, pairs.dtype, shape, [&](const Indices& at) {
    return Complex{pairs.at(joined(at, {0})), pairs.at(joined(at, {1}))};
  });
}

void addComplex(OperatorTable& table) {
  addArithmetic(table);
  table.addComplex({"aten.view_as_real"}, asPairs);
  table.addComplex({"aten.view_as_complex"}, [](Builder& b, const Arguments& args) -> Results {
    return {fromPairs(b, args.tensor(0))};
  });
  const auto ofFirst = [](const Arguments& args) { return args.tensor(0).shape(); };
  table.addComplex({"aten.full"}, filled(1, [](const Arguments& args) { return args.sizes(0); }));
  table.addComplex({"aten.scalar_tensor"}, filled(0, [](const Arguments&) { return Shape(); }));
  table.addComplex({"aten.full_like", "aten.copy", "aten.fill.Scalar"}, filled(1, ofFirst));

  for (const char* name : {"aten.alias",         "aten.clone",
                           "aten.detach",        "aten.lift_fresh_copy",
                           "aten.view",          "aten._unsafe_view",
                           "aten.permute",       "aten.transpose.int",
                           "aten.unsqueeze",     "aten.squeeze",
                           "aten.squeeze.dim",   "aten.squeeze.dims",
                           "aten.expand",        "aten.slice.Tensor",
                           "aten.select.int",    "aten.split_with_sizes",
                           "aten.flip",          "aten.repeat",
                           "aten.unfold",        "aten.cat",
                           "aten.slice_scatter", "aten.select_scatter",
                           "aten.index.Tensor",  "aten.index_select",
                           "aten.gather",        "aten.index_put",
                           "aten.sum",           "aten.sum.dim_IntList",
                           "aten.mean",          "aten.mean.dim",
                           "aten.cumsum",        "aten.empty.memory_format"}) {
    table.addComplex({name}, onEachPart(table.at(name).lower));
  }
  const Lowering pad = onEachPart(table.at("aten.constant_pad_nd").lower);
  table.addComplex({"aten.constant_pad_nd"}, [pad](Builder& b, const Arguments& args) {
    refuseUnless(!args.flag(2), "a complex tensor is padded only with zeros");
    return pad(b, args);
  });
  for (const char* name : {"aten.sym_size.int", "aten.sym_numel", "aten._assert_tensor_metadata"}) {
    table.addComplex({name}, table.at(name).lower);
  }
}

}  // namespace vkc::lowering
