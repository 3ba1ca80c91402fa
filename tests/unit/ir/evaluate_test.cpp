// The evaluator against values worked out by hand. tests/e2e compares it with PyTorch.
#include "compiler/ir/evaluator/evaluate.h"

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/ir/text/parse.h"
#include "tests/support/ir_testing.h"

namespace vkc {
namespace {

Tensor tensorOf(DType dtype, std::vector<int64_t> shape, const std::vector<double>& values) {
  Tensor tensor(dtype, std::move(shape));
  for (size_t i = 0; i < values.size(); ++i) tensor.set(static_cast<int64_t>(i), values[i]);
  return tensor;
}

/// `node` may load from %x, which is [[1, 2, 3], [6, 5, 4]], and from what `others` defines.
void expectValues(const std::string& node, const std::vector<double>& values,
                  const std::string& others = "") {
  Module module = must(parseModule("%x = constant f32[2, 3] [1, 2, 3, 6, 5, 4]\n" + others +
                                   "\n%y = " + node + "\noutput %y"));
  std::vector<Tensor> states;
  Tensor y = must(evaluateFunction(module.functions[0], {}, states))[0];
  ASSERT_EQ(y.elementCount(), values.size()) << node;
  EXPECT_EQ(difference(tensorOf(y.dtype(), y.shape(), values), y, 1e-6), "") << node;
}

TEST(Evaluate, Maps) {
  expectValues("map f32[3, 2] %x[d1, d0] * 2.0", {2, 12, 4, 10, 6, 8});
  expectValues("map f32[6] %x[div(d0, 3), mod(d0, 3)]", {1, 2, 3, 6, 5, 4});
  expectValues("map f32[4] select(nonneg(d0 - 1), %x[1, d0 - 1], 9.0)", {9, 6, 5, 4});
  expectValues("map f32[3] %x[0, lookup(%i, 3)]", {1, 2, 3}, "%i = constant i32[3] [-5, 1, 7]");
  expectValues("map f32[2] %x[0, d0 + 2]", {3, NAN});
  expectValues("map f16[] %x[0, 0] / 3.0", {0.333251953125});
}

TEST(Evaluate, CoordinatesCarryOnAcrossBlocks) {
  std::vector<double> values;
  for (int i = 0; i < 7 * 11 * 13; ++i) values.push_back(i);
  expectValues("map i32[7, 11, 13] index(143*d0 + 13*d1 + d2)", values);
}

TEST(Evaluate, Reductions) {
  const std::string odd = "%odd = constant f32[2, 3] [2, 7, 7, 1, nan, nan]";
  expectValues("reduce f32[3] over [2] sum(%x[d1, d0]) then acc / 2.0", {3.5, 3.5, 3.5});
  expectValues("reduce f32[2] over [3] product(%x)", {6, 120});
  expectValues("reduce f32[2] over [3] min(%odd)", {2, NAN}, odd);
  expectValues("reduce i32[2] over [3] argmax(%odd)", {1, 1}, odd);
  expectValues("reduce i32[] over [2] sum(2147483647)", {-2});
  expectValues("reduce f32[2] over [0] sum(1.0)", {0, 0});
  // In float32 the sum would stop growing at 2^24.
  expectValues(
      "reduce f32[] over [1001] sum(select(nonneg(-d0), 16777216.0, 1.0)) then acc - 16777216.0",
      {1000});
}

TEST(Evaluate, Contractions) {
  expectValues("contract f32[2, 2] over [3] (%x[d0, d2], %x[d1, d2])", {14, 28, 28, 77});
  expectValues("contract f32[2] over [3] (%x, %x)", {14, 77});
  expectValues("contract f32[2, 2] over [2] (%x[1, d1 + d2], %x[d0, d2])", {16, 13, 61, 50});
}

TEST(Evaluate, RowsAlongAnyAxis) {
  const double z = std::sqrt(1.5);
  expectValues("normalize f32[2, 3] softmax(log(%x)) {axes=[0]}",
               {1 / 7.0, 2 / 7.0, 3 / 7.0, 6 / 7.0, 5 / 7.0, 4 / 7.0});
  expectValues("normalize f32[2, 3] standardize(%x) {axes=[1]}", {-z, 0, z, z, 0, -z});
  expectValues("normalize f32[2] rms(2.0) {axes=[0], epsilon=12}", {0.5, 0.5});
  expectValues("scan f32[2, 3] sum(%x) {axes=[0]}", {1, 2, 3, 7, 7, 7});
  const std::string ties = "%t = constant f32[4] [2, nan, 1, 2]";
  expectValues("sort i32[4] (%t) {axes=[0]}", {2, 0, 3, 1}, ties);
  expectValues("sort i32[4] (%t) {axes=[0], descending}", {1, 0, 3, 2}, ties);
}

TEST(Evaluate, Attention) {
  expectValues(
      "attention f32[3, 1] over [3, 1] (0.5, log(%x[0, d2]), %x[1, d2], 0.0) {scale=2, visible=d0}",
      {0, 6, 16 / 3.0});
  expectValues("attention f32[1, 1] over [3, 1] (1.0, 1.0, %x[1, d2], -inf)", {0});
}

TEST(Evaluate, ScatterAppliesUpdatesInOrder) {
  expectValues("scatter f32[2, 3] over [3] (%x[0, lookup(%i[d2], 3)], acc * 10.0 + %x[1, d2])",
               {15, 2, 364, 6, 5, 4}, "%i = constant i32[3] [2, 0, 2]");
}

TEST(Evaluate, StatePersistsAndBadRunsAreRefused) {
  Module module = must(parseModule(R"(
    state @total f32[2] = [10, 20]
    symbol s0 in [1, 3] {name="length", input=0, dim=0}
    require s0 - 2 "too short"
    %x = input f32[s0, 2]
    %old = state f32[2] @total
    %new = reduce f32[2] over [s0] sum(%x[d1, d0]) then acc + %old
    %bad = map bool[] lt(%x[0, 0], 0.0)
    check %bad "negative"
    update @total = %new)"));
  std::vector<Tensor> states = initialStates(module);
  auto run = [&](std::vector<int64_t> shape, const std::vector<double>& values) {
    Tensor x = tensorOf(DType::F32, std::move(shape), values);
    return toString(evaluateFunction(module.functions[0], x, states).takeError());
  };
  EXPECT_EQ(run({2, 2}, {1, 2, 3, 4}), "");
  EXPECT_EQ(run({3, 2}, {1, 1}), "");
  EXPECT_EQ(run({2, 2}, {-1}), "negative");
  EXPECT_EQ(run({1, 2}, {}), "too short");
  EXPECT_EQ(run({4, 2}, {}), "input 'x' makes length 4, which is outside its bounds [1, 3]");
  EXPECT_EQ(run({2, 3}, {}), "input 'x' has the shape [2, 3], but must have [s0, 2]");
  EXPECT_EQ(difference(tensorOf(DType::F32, {2}, {15, 27}), states[0], 0), "");
}

}  // namespace
}  // namespace vkc
