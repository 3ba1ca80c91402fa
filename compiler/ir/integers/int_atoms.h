// What the files that implement IntExpr share. Nothing here simplifies.
#pragma once

#include "compiler/ir/integers/int_expr.h"

namespace vkc {

/// Fills in the facts about the subtree. An atom whose range is one value becomes that value.
IntExpr makeAtom(Atom atom);
bool sameAtom(const AtomRef& a, const AtomRef& b);
/// The term may have no factors.
IntExpr fromTerm(const IntExpr::Term& term);
IntExpr addTermwise(const IntExpr& a, const IntExpr& b);

inline bool variesInRun(const IntExpr& expr) { return expr.axes() != 0 || expr.hasLookups(); }
inline bool fitsInt32(const Range& range) {
  return range.min >= INT32_MIN && range.max <= INT32_MAX;
}

}  // namespace vkc
