// Seeded random graphs, and inputs for any function.
#pragma once

#include <vector>

#include "compiler/ir/core/module.h"

namespace vkc {

/// One method of `operators` nodes: elementwise work with broadcasts, views, gathers, reductions,
/// matmuls, convolutions and the other primitives, with shared producers and state. Sizes are
/// small, values stay near 1, and each node that has no user is an output.
Module randomGraph(uint32_t seed, unsigned operators, bool dynamic);

/// With each symbol at `fraction` of the way through its range.
int64_t valueAt(const IntExpr& extent, double fraction);

/// Shapes and symbols are as for valueAt. Floats are exact in half precision, so that storing them
/// in it makes no ties.
std::vector<Tensor> randomInputs(const Function& function, uint32_t seed, double fraction = 1);

}  // namespace vkc
