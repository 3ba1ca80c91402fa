// Seeded random graphs, and inputs for any function.
#pragma once

#include <vector>

#include "compiler/ir/module.h"

namespace vkc {

/// One method of `operators` nodes: elementwise work with broadcasts, views, gathers, reductions,
/// matmuls, convolutions and the other primitives, with shared producers. Sizes are small, values
/// stay near 1, and each node that has no user is an output.
Module randomGraph(uint32_t seed, unsigned operators, bool dynamic);

/// Inputs from randomTensor, with each symbol at `fraction` of the way through its range.
std::vector<Tensor> randomInputs(const Function& function, uint32_t seed, double fraction = 1);

}  // namespace vkc
