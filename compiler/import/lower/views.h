// Views that other lowerings build on.
#pragma once

#include "compiler/import/operator_table.h"

namespace vkc::lowering {

/// The positions `start`, `start + step`, ... along one axis.
struct Slice {
  IntExpr start;
  IntExpr length;
  int64_t step = 1;
};

/// Python's slice of `extent` by the start, end and step that are arguments `first` onward.
Slice readSlice(const Builder& b, const Arguments& args, unsigned first, const IntExpr& extent);
Value sliceAxis(Builder& b, const Value& x, unsigned axis, const Slice& slice);
/// A possibly negative position along `extent`, which the run requires to be in range.
IntExpr wrapPosition(Builder& b, const IntExpr& position, const IntExpr& extent);

}  // namespace vkc::lowering
