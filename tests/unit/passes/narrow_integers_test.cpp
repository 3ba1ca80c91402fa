// The evaluator computes an i64 node in 64 bits, so it is the oracle for what the pass makes of
// one.
#include <gtest/gtest.h>

#include <random>

#include "compiler/ir/core/verify.h"
#include "compiler/ir/text/parse.h"
#include "compiler/passes/passes.h"
#include "tests/support/ir_testing.h"

namespace vkc {
namespace {

constexpr int64_t kCount = 600;

/// Of every width up to `bits`, and often next to a power of two.
int64_t awkwardInteger(std::mt19937_64& random, unsigned bits) {
  const unsigned width = 1 + random() % bits;
  if (random() % 3 != 0) return static_cast<int64_t>(random()) >> (64 - width);
  const uint64_t near = (uint64_t{1} << (width - 1)) + random() % 3 - 1;
  return static_cast<int64_t>(random() % 2 == 0 ? near : 0 - near);
}

/// `nodes` computes `%y` from `%a` and `%b`, which are [20, 30], and `%i`, which is in [0, 30).
void expectSameAfterNarrowing(const std::string& nodes, unsigned bitsOfA = 64,
                              unsigned bitsOfB = 64) {
  SCOPED_TRACE(nodes);
  Module module = must(parseModule(R"(
    %a_high = input i32[20, 30]  %a_low = input i32[20, 30]
    %b_high = input i32[20, 30]  %b_low = input i32[20, 30]
    %a = map i64[20, 30] shift_left(%a_high, 32) + and(%a_low, 4294967295)
    %b = map i64[20, 30] shift_left(%b_high, 32) + and(%b_low, 4294967295)
    %i = map i64[20, 30] remainder(%b_low, 30))" +
                                       nodes + R"(
    %high = map i64[20, 30] shift_right(%y, 32)
    %low = map i32[20, 30] %y
    output %high
    output %low)",
                                   "test.vkir"));
  std::mt19937_64 random(bitsOfA + bitsOfB);
  std::vector<Tensor> inputs;
  for (const unsigned bits : {bitsOfA, bitsOfB}) {
    Tensor high(DType::I32, {20, 30});
    Tensor low(DType::I32, {20, 30});
    for (int64_t i = 0; i < kCount; ++i) {
      const int64_t value = awkwardInteger(random, bits);
      high.setInteger(i, value >> 32);
      low.setInteger(i, value);
    }
    inputs.insert(inputs.end(), {high, low});
  }
  const std::vector<Tensor> expected = firstRun(module, inputs);
  must(narrowIntegers(module, {}));
  must(verifyModule(module));
  for (const Node* node : module.functions[0].nodes()) EXPECT_NE(node->dtype, DType::I64);
  EXPECT_EQ(difference(expected, firstRun(module, inputs), 0), "");
}

TEST(NarrowIntegers, EveryOperator) {
  constexpr ExprKind kOperators[] = {
#define VKC_SCALAR_OP(Name, ...) ExprKind::Name,
#include "compiler/ir/core/scalar_ops.def"
  };
  for (const ExprKind op : kOperators) {
    const ScalarOpInfo& info = infoOf(op);
    if (!info.accepts(ScalarType::Int) || info.resultType == ScalarType::Float) continue;
    for (const char* first : {"%a", "%a_low"}) {
      for (const char* second : {", %b", ", %b_low"}) {
        const std::string call =
            concat(info.name, "(", first, info.operandCount == 2 ? second : "", ")");
        const std::string node =
            concat(" %y = map i64[20, 30] ", info.resultType ? "to_int(" + call + ")" : call);
        expectSameAfterNarrowing(node, 64, 8);
        if (op != ExprKind::Pow) expectSameAfterNarrowing(node);
      }
    }
  }
}

TEST(NarrowIntegers, Floats) {
  expectSameAfterNarrowing(" %y = map i64[20, 30] float_to_bits(to_float(%a))", 48);
  expectSameAfterNarrowing(" %y = map i64[20, 30] to_int(bits_to_float(%b_low))");
  expectSameAfterNarrowing(" %y = map i64[20, 30] to_int(to_float(%b_low) * -1234567.8)");
}

TEST(NarrowIntegers, IndexArithmetic) {
  expectSameAfterNarrowing(
      " %y = map i64[20, 30] index(div(d0 * d1 * 1000000007, 44100) + d1 * 4000000000)");
  expectSameAfterNarrowing(" %y = map i64[20, 30] %a[d0, lookup(%b, 30)]");
}

TEST(NarrowIntegers, EveryPrimitive) {
  for (const char* term : {"%a", "%a_low"}) {
    for (const char* combiner : {"sum", "max", "min", "argmax", "argmin"}) {
      expectSameAfterNarrowing(concat(" %r = reduce i64[20] over [30] ", combiner, "(", term,
                                      ") then acc - 7 %y = map i64[20, 30] %r[d0]"));
    }
    for (const char* combiner : {"sum", "max", "min"}) {
      expectSameAfterNarrowing(
          concat(" %y = scan i64[20, 30] ", combiner, "(", term, ") {axes=[1]}"));
    }
    for (const char* update : {"(", "acc + (", "max(acc, ", "min(acc, "}) {
      expectSameAfterNarrowing(concat(" %y = scatter i64[20, 30] over [20, 30] ",
                                      "(%b[d2, lookup(%i[d2, d3], 30)], ", update, term,
                                      "[d2, d3]))"));
    }
  }
  expectSameAfterNarrowing(" %y = sort i64[20, 30] (%a) {axes=[1]}");
  expectSameAfterNarrowing(" %y = sort i64[20, 30] (%a) {axes=[0], descending}");
  expectSameAfterNarrowing(
      " %r = reduce i64[20, 10] over [3] product(%a[d0, d1 * 3 + d2])"
      " %y = map i64[20, 30] %r[d0, div(d1, 3)]",
      16);
}

}  // namespace
}  // namespace vkc
