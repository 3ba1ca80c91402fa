// The evaluator stands in for the GPU here, so that a test can make one node go wrong.
#include "compiler/diagnose/departure.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/ir/text/parse.h"
#include "compiler/passes/pipeline.h"
#include "tests/support/ir_testing.h"
#include "tests/support/random_graph.h"

namespace vkc {
namespace {

using testing::HasSubstr;

constexpr llvm::StringLiteral kModel = R"(
  %x = input f32[4, 40]
  %first = map f32[4, 40] exp(%x)
  %second = normalize f32[4, 40] softmax(%first) {axes=[1]}
    from "second" "aten.softmax.int" "encoder.attention" "model.py:12"
  %third = map f32[4, 40] log(%second)
  output %third)";

/// The verdict when node `name` is off by one in its first element, and its users carry on from it.
std::string verdictWithFaultIn(llvm::StringRef name, double errorInReference = 0) {
  Module module = must(parseModule(kModel));
  const std::vector<Tensor> inputs = randomInputs(module.functions[0], 1);
  std::vector<Tensor> states;
  std::vector<Tensor> expected = must(evaluateFunction(module.functions[0], inputs, states));
  expected[0].set(0, expected[0].get(0) + errorInReference);

  must(runPasses(module, pipeline(), {.fuse = false}));
  const ProbedMethod probed = must(ProbedMethod::addProbes(module, 0, {}));
  auto spoil = [&](const Node& node, Tensor value) {
    if (node.placement.space == Placement::Scratch && node.origins.back()->name == name) {
      value.set(0, value.get(0) + 1);
    }
  };
  const auto onGpu = [&](ArrayRef<Tensor> given) {
    return evaluateFunction(module.functions[0], given, states, spoil);
  };
  const auto reference = [&](ArrayRef<Tensor>) { return Expected<std::vector<Tensor>>(expected); };
  Expected<std::string> verdict = probed.compare(module, inputs, onGpu, reference);
  return verdict ? *verdict : "error: " + toString(verdict.takeError());
}

TEST(Departure, NoneIsReportedOfARightRun) {
  EXPECT_THAT(verdictWithFaultIn(""), testing::StartsWith("all 3 nodes agree"));
}

TEST(Departure, IsLaidAtTheNodeThatMadeIt) {
  EXPECT_THAT(verdictWithFaultIn("first"), HasSubstr("error: 'first' (text:3) departs"));
  EXPECT_THAT(verdictWithFaultIn("second"),
              HasSubstr("'second' (aten.softmax.int in encoder.attention, model.py:12) departs"));
}

TEST(Departure, OfTheOutputsAloneIsLaidAtThePasses) {
  EXPECT_THAT(verdictWithFaultIn("", 1), HasSubstr("a pass has changed its meaning"));
}

}  // namespace
}  // namespace vkc
