// The passes keep a graph's meaning. With no shaders to build, this can try far more graphs than
// tests/gpu does.
#include "compiler/passes/pipeline.h"

#include <gtest/gtest.h>

#include "compiler/ir/text/parse.h"
#include "tests/support/ir_testing.h"
#include "tests/support/random_graph.h"

namespace vkc {
namespace {

TEST(Pipeline, KeepsTheMeaningOfRandomGraphs) {
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    Module module = randomGraph(seed, 4 + seed % 13, /*dynamic=*/seed % 3 == 0);
    SCOPED_TRACE(concat("seed ", seed, ":\n", textOf(module, /*maxElements=*/0)));
    const std::vector<Tensor> inputs = randomInputs(module.functions[0], seed, seed % 5 / 4.0);
    const std::vector<Tensor> expected = firstRun(module, inputs);

    PassOptions options;
    options.target.preferences.textures = seed % 2 == 0;
    // Makes a dispatch free, so that conversions of these small tensors can pay.
    if (seed % 4 < 2) options.target.preferences.busyInvocations = 0;
    must(runPasses(module, pipeline(), options, {.verifyEach = true}));
    // By way of its text, which must hold all that the passes have made and decided.
    const Module lowered = must(parseModule(textOf(module)));
    ASSERT_EQ(difference(expected, firstRun(lowered, inputs), 1e-5), "");
  }
}

}  // namespace
}  // namespace vkc
