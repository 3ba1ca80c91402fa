// For kernels whose result has the shape of their operand, and that work along lines of it.
#pragma once

#include "compiler/codegen/families/shared/teams.h"

namespace vkc {

/// A row is one line, or four if the vectors lie across the lines.
TeamWork lineWork(const Node& node, int passes);

/// Defines `load(row, step, filler)`, `liveLanes`, `store(row, step, values)` and ALONG_LANES.
void defineLines(ShaderBuilder& shader);

}  // namespace vkc
