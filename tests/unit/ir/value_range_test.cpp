#include "compiler/ir/core/value_range.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <random>

#include "compiler/ir/core/evaluate_scalar.h"
#include "compiler/ir/core/operator_range.h"
#include "compiler/ir/text/parse.h"
#include "tests/support/ir_testing.h"

namespace vkc {
namespace {

constexpr ExprKind kOperators[] = {
#define VKC_SCALAR_OP(Name, ...) ExprKind::Name,
#include "compiler/ir/core/scalar_ops.def"
};

/// A few values of one type, often awkward ones, and the range of them all.
struct Sample {
  Sample(ScalarType type, unsigned bits, std::mt19937_64& random) {
    constexpr float kFloats[] = {0,       1,        -1,       2,         -3,
                                 0.5F,    -0.25F,   1e-42F,   7e4F,      1e30F,
                                 FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
    Tensor values(type == ScalarType::Int ? DType::I64 : DType::F32, {4});
    const unsigned width = 1 + random() % (random() % 2 == 0 ? 8 : bits);
    const bool isSigned = random() % 2 == 0;
    for (int64_t i = 0; i < values.elementCount(); ++i) {
      int64_t integer = static_cast<int64_t>(random()) >> (64 - width);
      if (!isSigned && integer < 0) integer = ~integer;
      if (type == ScalarType::Int) {
        values.setInteger(i, integer);
      } else {
        values.set(i, random() % 4 == 0 ? kFloats[random() % std::size(kFloats)]
                                        : static_cast<double>(integer) / (isSigned ? 1 : 8));
      }
      cells.push_back(type == ScalarType::Int ? integerCell(values.getInteger(i)) : values.get(i));
    }
    range = ValueRange::of(values);
  }

  std::vector<Cell> cells;
  ValueRange range;
};

bool holds(const ValueRange& range, double value) {
  if (!std::isfinite(value)) return !range.finite;
  return value >= range.min && value <= range.max && (!range.whole || value == std::trunc(value));
}

void checkOperator(ExprKind op, ScalarType type, unsigned bits) {
  const ScalarType resultType = infoOf(op).resultType.value_or(type);
  if (!infoOf(op).accepts(type) || resultType == ScalarType::Bool) return;
  std::mt19937_64 random(bits);
  for (int trial = 0; trial < 2000; ++trial) {
    const Sample a(type, bits, random);
    const Sample b = infoOf(op).operandCount == 1 ? a : Sample(type, bits, random);
    const ValueRange range = rangeOfOperator(op, type, bits, a.range, b.range);
    for (const Cell x : a.cells) {
      if (op == ExprKind::ToInt && std::isinf(x)) continue;
      for (const Cell y : b.cells) {
        const double value = numberIn(resultType, evaluateCell(op, type, bits, x, y));
        ASSERT_TRUE(holds(range, value))
            << infoOf(op).name.str() << "(" << numberIn(type, x) << ", " << numberIn(type, y)
            << ") in " << bits << " bits is " << value << ", not in [" << range.min << ", "
            << range.max << "]";
      }
    }
  }
}

TEST(ValueRange, HoldsEveryResultOfEveryOperator) {
  for (const ExprKind op : kOperators) {
    for (const ScalarType type : {ScalarType::Int, ScalarType::Float}) {
      checkOperator(op, type, 32);
      checkOperator(op, type, 64);
    }
  }
}

/// The range of the last node.
std::tuple<double, double, bool, bool> rangeOf(const std::string& nodes) {
  const Module module = must(parseModule(
      "%u = input u8[10]\n %x = input f32[10]\n %b = input bool[10]\n" + nodes, "test.vkir"));
  const ValueRange range = ValueRanges().of(*module.functions[0].nodes().back());
  return {range.min, range.max, range.whole, range.finite};
}

TEST(ValueRange, FollowsEachPrimitive) {
  using std::tuple;
  EXPECT_EQ(rangeOf("%y = reduce i32[] over [10] sum(%u[d0]) then acc - 5"),
            tuple(-5, 2545, true, true));
  EXPECT_EQ(rangeOf("%y = reduce i32[] over [10] argmax(%x[d0])"), tuple(0, 9, true, true));
  EXPECT_EQ(rangeOf("%y = scan f32[10] sum(to_float(%b)) {axes=[0]}"), tuple(0, 10, true, true));
  EXPECT_EQ(rangeOf("%y = contract f32[] over [10] (tanh(%x[d0]), to_float(%u[d0]))"),
            tuple(-2550, 2550, false, false));
  EXPECT_EQ(rangeOf("%y = normalize f32[10] softmax(%x) {axes=[0]}"), tuple(0, 1, false, false));
  EXPECT_EQ(rangeOf("%z = map i32[4] 1\n"
                    "%y = scatter i32[4] over [10] (%z[lookup(%u[d1], 4)], acc + 2)"),
            tuple(1, 21, true, true));
}

TEST(ValueRange, BoundsOnlyTheFiniteValues) {
  EXPECT_EQ(rangeOf("%y = map f32[10] select(%b, 2.0, -inf)"), std::tuple(0, 2, true, false));
  EXPECT_EQ(rangeOf("%y = map f32[10] min(max(%x, 0.0), 6.0)"), std::tuple(0, 6, false, false));
}

TEST(ValueRange, DoesNotRecurseOverADeepModel) {
  Function function;
  Node* last = function.add(makeMap({4}, indexValue(IntExpr::coordinate(0, 4))));
  for (int i = 0; i < 100000; ++i)
    last = function.add(makeMap({4}, loadInPlace(last) + intLiteral(1)));
  EXPECT_EQ(ValueRanges().of(*last).max, 100003);
}

}  // namespace
}  // namespace vkc
