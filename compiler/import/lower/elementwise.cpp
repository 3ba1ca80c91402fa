// Elementwise arithmetic, comparison, logic and conversion.

#include <cmath>

#include "compiler/import/lower/pointwise.h"

namespace vkc::lowering {
namespace {

Formula scalarOp(ExprKind op) {
  return [op](const Point& x) { return binary(op, x[0], x[1]); };
}

/// An index for each element of `operand` that `result` uses. An empty result uses none.
Shape usedPart(const Shape& operand, Shape result) {
  const Shape aligned = joined(Shape(result.size() - operand.size(), IntExpr(1)), operand);
  for (auto [extent, own] : llvm::zip(result, aligned)) {
    if (own == 1) extent = min(extent, 1);
  }
  return result;
}

Results divideBy(Builder& b, const Arguments& args, const Formula& formula) {
  const Item divisor = args.item(1);
  const Value result = mapPointwise(b, args, formula);
  if (result.type() != ScalarType::Float) {
    b.check(
        usedPart(divisor.shape(), result.shape()),
        [&](const Indices& at) { return equal(divisor.broadcastAt(at, ScalarType::Int), 0); },
        "integer division by zero");
  }
  return {result};
}

Lowering division(ExprKind op) {
  return [op](Builder& b, const Arguments& args) { return divideBy(b, args, scalarOp(op)); };
}

Expr rounded(ExprKind op, const Expr& x) { return x->type == ScalarType::Float ? unary(op, x) : x; }

Results divideAndRound(Builder& b, const Arguments& args) {
  const llvm::StringRef mode = args.text(2);
  if (mode == "floor") return divideBy(b, args, scalarOp(ExprKind::FloorDiv));
  if (mode.empty()) return divideBy(b, args, scalarOp(ExprKind::Div));
  return divideBy(b, args, [](const Point& x) { return rounded(ExprKind::Trunc, x[0] / x[1]); });
}

Expr power(const Point& x) {
  const Expr base = x[0];
  const Expr exponent = x[1];
  if (exponent->kind == ExprKind::Literal) {
    if (exponent->value == 0) return literal(base->type, 1);
    if (exponent->value == 1) return x[0];
    if (exponent->value == 2) return base * base;
    if (exponent->value == 3) return base * base * base;
    if (exponent->value == 0.5) return sqrt(base);
    if (exponent->value == -0.5) return rsqrt(base);
    if (exponent->value == -1 && base->type == ScalarType::Float) return 1 / base;
  }
  return binary(ExprKind::Pow, base, exponent);
}

/// A number or a tensor of rank 0 takes the type of a tensor of its kind, and is rounded to it.
DType comparisonType(const Item& a, const Item& b) {
  const auto weight = [](const Item& item) {
    const int dimensioned = item.number ? 0 : item.tensor.rank() == 0 ? 1 : 2;
    return std::pair(item.type(), dimensioned);
  };
  const auto widest = [](ScalarType type) {
    return type == ScalarType::Int ? DType::I64 : dtypeOf(type);
  };
  const auto dtype = [&](const Item& item) {
    return item.tensor ? item.tensor.dtype : widest(item.type());
  };
  if (weight(a) != weight(b)) return dtype(weight(a) > weight(b) ? a : b);
  return dtype(a) == dtype(b) ? dtype(a) : widest(a.type());
}

/// Operators on Ints wrap in a Bool node, but a comparison sees its operands whole.
Expr lowWordOf(const Expr& x) {
  const std::optional<IntExpr> formula = closedForm(x);
  return formula && fitsInt(formula->range()) ? x : x | 0;
}

Lowering comparison(Expr (*relation)(const Term&, const Term&)) {
  return pointwise([relation](const Point& x) {
    const DType common = comparisonType(x.args().item(0), x.args().item(1));
    const ScalarType type = arithmeticType(common);
    const auto operand = [&](unsigned i) {
      const Value tensor = x.args().item(i).tensor;
      const bool isExact = common == DType::Bool || (tensor && tensor.dtype == common);
      if (isExact) return x.as(i, type);
      return common == DType::I32 ? lowWordOf(x.as(i, type)) : castTo(x.as(i, type), common);
    };
    return relation(operand(0), operand(1));
  });
}

Lowering logical(ExprKind op) {
  return pointwise([op](const Point& x) {
    return binary(op, x.as(0, ScalarType::Bool), x.as(1, ScalarType::Bool));
  });
}

/// A Bool stays one, where arithmetic would make it an Int.
Expr inResultType(const Point& x, unsigned i) {
  return x.as(i, scalarTypeOf(x.args().resultType()));
}

Lowering bitwise(ExprKind op) {
  return pointwise(
      [op](const Point& x) { return binary(op, inResultType(x, 0), inResultType(x, 1)); });
}

Expr clampTo(const Point& x) {
  // PyTorch casts the bounds to the result's type, so for uint8 a bound of -2 is 254.
  const auto bound = [&](unsigned i) {
    return convert(wrapTo(x[i], x.args().resultType()), x[0]->type);
  };
  const Expr raised = x.args().has(1) ? maximum(x[0], bound(1)) : x[0];
  return x.args().has(2) ? minimum(raised, bound(2)) : raised;
}

Value convertTensor(Builder& b, const Value& x, const Shape& shape, DType dtype) {
  if (x.dtype == dtype && x.shape() == shape) return x;
  return b.map(dtype, shape, [&](const Indices& at) {
    return x.dtype == dtype ? x.broadcastAt(at) : castTo(x.broadcastAt(at), dtype);
  });
}

Results convertType(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  return {convertTensor(b, x, x.shape(), args.resultType())};
}

Results copy(Builder& b, const Arguments& args) {
  const Value target = args.tensor(0);
  const Item source = args.item(1);
  if (source.number) {
    return {b.full(target.dtype, target.shape(),
                   castTo(source.number->as(target.type()), target.dtype))};
  }
  b.requireBroadcastsTo(source.shape(), target.shape());
  return {convertTensor(b, source.tensor, target.shape(), target.dtype)};
}

void addArithmetic(OperatorTable& table) {
  table.add({"aten.add.Tensor", "aten.add.Scalar"},
            pointwise([](const Point& x) { return x[0] + x[1] * x.valueOr(2, 1); }));
  table.add({"aten.sub.Tensor", "aten.sub.Scalar"},
            pointwise([](const Point& x) { return x[0] - x[1] * x.valueOr(2, 1); }));
  table.add({"aten.mul.Tensor", "aten.mul.Scalar"}, pointwise(scalarOp(ExprKind::Mul)));
  table.add({"aten.div.Tensor", "aten.div.Scalar"}, division(ExprKind::Div));
  table.add({"aten.div.Tensor_mode", "aten.div.Scalar_mode"}, divideAndRound);
  table.add({"aten.floor_divide"}, division(ExprKind::FloorDiv));
  table.add({"aten.fmod.Tensor", "aten.fmod.Scalar"}, division(ExprKind::Fmod));
  table.add({"aten.remainder.Tensor", "aten.remainder.Scalar", "aten.remainder.Scalar_Tensor"},
            division(ExprKind::Remainder));
  table.add({"aten.pow.Tensor_Tensor", "aten.pow.Tensor_Scalar", "aten.pow.Scalar"},
            pointwise(power));
  table.add({"aten.minimum"}, pointwise(scalarOp(ExprKind::Min)));
  table.add({"aten.maximum"}, pointwise(scalarOp(ExprKind::Max)));
  table.add({"aten.fmin"}, pointwise([](const Point& x) {
              return where(isNan(x[1]) | (x[0] < x[1]), x[0], x[1]);
            }));
  table.add({"aten.fmax"}, pointwise([](const Point& x) {
              return where(isNan(x[1]) | (x[0] > x[1]), x[0], x[1]);
            }));
  table.add({"aten.clamp", "aten.clamp.Tensor", "aten.hardtanh"}, pointwise(clampTo));
  table.add({"aten.neg"}, pointwise([](const Point& x) { return -x[0]; }));
  table.add({"aten.abs"}, pointwise([](const Point& x) { return abs(x[0]); }));
  table.add({"aten.sign"},
            pointwise([](const Point& x) { return toInt(x[0] > 0) - toInt(x[0] < 0); }));
  table.add({"aten.round.decimals"}, pointwise([](const Point& x) {
              const int64_t decimals = x.args().integer(1);
              const double unit = std::pow(10.0, std::abs(decimals));
              return decimals < 0 ? rounded(ExprKind::Round, x[0] / unit) * unit
                                  : rounded(ExprKind::Round, x[0] * unit) / unit;
            }));
  table.add({"aten.reciprocal"}, pointwise([](const Point& x) { return 1 / x[0]; }));
  for (const auto& [name, op] : {std::pair("aten.floor", ExprKind::Floor),
                                 {"aten.ceil", ExprKind::Ceil},
                                 {"aten.trunc", ExprKind::Trunc},
                                 {"aten.round", ExprKind::Round}}) {
    table.add({name}, pointwise([op = op](const Point& x) { return rounded(op, x[0]); }));
  }
}

void addComparisons(OperatorTable& table) {
  table.add({"aten.eq.Tensor", "aten.eq.Scalar"}, comparison(equal));
  table.add({"aten.ne.Tensor", "aten.ne.Scalar"}, comparison(notEqual));
  table.add({"aten.lt.Tensor", "aten.lt.Scalar"}, comparison(operator<));
  table.add({"aten.le.Tensor", "aten.le.Scalar"}, comparison(operator<=));
  table.add({"aten.gt.Tensor", "aten.gt.Scalar"}, comparison(operator>));
  table.add({"aten.ge.Tensor", "aten.ge.Scalar"}, comparison(operator>=));
  table.add({"aten.isnan"},
            pointwise([](const Point& x) { return isNan(x.as(0, ScalarType::Float)); }));
  table.add({"aten.isinf"}, pointwise([](const Point& x) {
              return equal(abs(x.as(0, ScalarType::Float)), kInfinity);
            }));
  table.add({"aten.signbit"}, pointwise([](const Point& x) {
              return unary(ExprKind::FloatToBits, x.as(0, ScalarType::Float)) < 0;
            }));
  table.add({"aten.where.self"}, pointwise([](const Point& x) {
              return where(x.as(0, ScalarType::Bool), inResultType(x, 1), inResultType(x, 2));
            }));
  table.add({"aten.masked_fill.Scalar", "aten.masked_fill.Tensor"}, pointwise([](const Point& x) {
              return where(x.as(1, ScalarType::Bool), inResultType(x, 2), inResultType(x, 0));
            }));
}

void addLogic(OperatorTable& table) {
  table.add({"aten.logical_and"}, logical(ExprKind::And));
  table.add({"aten.logical_or"}, logical(ExprKind::Or));
  table.add({"aten.logical_xor"}, logical(ExprKind::Xor));
  table.add({"aten.logical_not"},
            pointwise([](const Point& x) { return ~x.as(0, ScalarType::Bool); }));
  table.add({"aten.bitwise_and.Tensor", "aten.bitwise_and.Scalar"}, bitwise(ExprKind::And));
  table.add({"aten.bitwise_or.Tensor", "aten.bitwise_or.Scalar"}, bitwise(ExprKind::Or));
  table.add({"aten.bitwise_xor.Tensor", "aten.bitwise_xor.Scalar"}, bitwise(ExprKind::Xor));
  table.add({"aten.bitwise_not"}, pointwise([](const Point& x) { return ~inResultType(x, 0); }));
  table.add({"aten.bitwise_left_shift.Tensor", "aten.bitwise_left_shift.Tensor_Scalar",
             "aten.__lshift__.Tensor", "aten.__lshift__.Scalar"},
            pointwise(scalarOp(ExprKind::ShiftLeft)));
  table.add({"aten.bitwise_right_shift.Tensor", "aten.bitwise_right_shift.Tensor_Scalar",
             "aten.__rshift__.Tensor", "aten.__rshift__.Scalar"},
            pointwise(scalarOp(ExprKind::ShiftRight)));
}

}  // namespace

void addElementwise(OperatorTable& table) {
  addArithmetic(table);
  addComparisons(table);
  addLogic(table);
  table.add({"aten._to_copy", "prims.convert_element_type"}, convertType);
  table.add({"aten.copy", "aten.fill.Scalar", "aten.fill.Tensor"}, copy);
}

}  // namespace vkc::lowering
