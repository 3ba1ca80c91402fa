// The sort that other lowerings build on.
#pragma once

#include "compiler/import/builder.h"

namespace vkc::lowering {

/// The int64 positions that sort `x` along `axis`. Equal elements keep their order.
Value sortedPositions(Builder& b, const Value& x, unsigned axis, bool descending);

}  // namespace vkc::lowering
