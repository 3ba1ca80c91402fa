// What the lowerings of small matrices share.
#pragma once

#include "compiler/import/builder.h"

namespace vkc::lowering {

/// The limit that `orderOf` enforces, for the operator table.
constexpr llvm::StringLiteral kSmallMatrix = "A static size of at most 32.";

/// The number of rows of a small square matrix, or of each in a batch.
int64_t orderOf(const Value& matrix);
Shape matrixBatchOf(const Value& matrix);
Value transposed(Builder& b, const Value& matrix);

}  // namespace vkc::lowering
