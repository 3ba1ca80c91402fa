// Selections by a mask, whose size only a run can tell.
#pragma once

#include "compiler/import/operator_table.h"

namespace vkc::lowering {

/// For each element of `mask`, broadcast to `shape`, the number of true ones up to it, flat.
Value countTrue(Builder& b, const Shape& shape, const Value& mask);

/// The row-major positions at which `mask` is true. `bounds` are the user's, on how many there are.
Value truePositions(Builder& b, const Value& mask, std::optional<Range> bounds = {});

bool isMask(const Value& index);

/// Indices of `x`, with each mask replaced by its true coordinates along each of its axes.
std::vector<Value> withoutMasks(Builder& b, const Value& x, ArrayRef<Value> indices,
                                std::optional<Range> bounds = {});

}  // namespace vkc::lowering
