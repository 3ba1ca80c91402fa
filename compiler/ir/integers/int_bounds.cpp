// Bounds on IntExprs: numeric ranges, proofs of order, and the min and max that rest on them.
#include <algorithm>

#include "compiler/ir/integers/int_atoms.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

/// Far beyond any size, yet two such bounds add without overflow.
constexpr int64_t kUnbounded = int64_t{1} << 61;

int64_t saturate(int64_t value) { return std::clamp(value, -kUnbounded, kUnbounded); }

int64_t saturatingProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  if (llvm::MulOverflow(a, b, product)) return (a < 0) == (b < 0) ? kUnbounded : -kUnbounded;
  return saturate(product);
}

Range rangeOf(const IntExpr::Term& term) {
  Range range{term.coefficient, term.coefficient};
  for (const AtomRef& atom : term.factors) {
    auto [low, high] = std::minmax({saturatingProduct(range.min, atom->range.min),
                                    saturatingProduct(range.min, atom->range.max),
                                    saturatingProduct(range.max, atom->range.min),
                                    saturatingProduct(range.max, atom->range.max)});
    range = {low, high};
  }
  return range;
}

IntExpr symbolicBound(const IntExpr& expr, bool upper);

IntExpr symbolicBound(const AtomRef& atom, bool upper) {
  if (atom->axes == 0 && !atom->hasLookups) return IntExpr(atom);
  if (atom->kind == Atom::Min || atom->kind == Atom::Max) {
    IntExpr a = symbolicBound(atom->a, upper);
    IntExpr b = symbolicBound(atom->b, upper);
    return atom->kind == Atom::Min ? min(a, b) : max(a, b);
  }
  if (atom->isLeaf()) return upper ? atom->a - 1 : 0;
  if (variesInRun(atom->b) || atom->b.range().min < 0) {
    return upper ? atom->range.max : atom->range.min;
  }
  if (atom->kind == Atom::Mod) return upper ? atom->b - 1 : 0;
  return floorDiv(symbolicBound(atom->a, upper), atom->b);
}

/// A bound in the symbols alone. It knows that a coordinate is below its extent, whatever that is.
IntExpr symbolicBound(const IntExpr& expr, bool upper) {
  IntExpr total = expr.offset();
  for (const IntExpr::Term& term : expr.terms()) {
    bool monotonic = term.factors.size() == 1 ||
                     llvm::all_of(term.factors, [](auto& atom) { return atom->range.min >= 0; });
    IntExpr product = term.coefficient;
    if (monotonic) {
      for (const AtomRef& atom : term.factors) {
        product = product * symbolicBound(atom, upper == (term.coefficient > 0));
      }
    } else {
      product = upper ? rangeOf(term).max : rangeOf(term).min;
    }
    total = total + product;
  }
  return total;
}

/// Measures each factor from its least value, after which s*t - t is seen to be non-negative.
bool nonNegativeFromMinimum(const IntExpr& expr) {
  IntExpr shifted = expr.offset();
  for (const IntExpr::Term& term : expr.terms()) {
    IntExpr product = term.coefficient;
    for (const AtomRef& atom : term.factors) {
      Atom excess = *atom;
      excess.range = {0, atom->range.max - atom->range.min};
      product = product * (IntExpr(std::make_shared<const Atom>(excess)) + atom->range.min);
    }
    shifted = addTermwise(shifted, product);
  }
  return shifted.range().min >= 0;
}

IntExpr extremum(Atom::Kind kind, IntExpr a, IntExpr b) {
  bool least = kind == Atom::Min;
  if (provablyAtMost(a, b)) return least ? a : b;
  if (provablyAtMost(b, a)) return least ? b : a;
  if (compare(a, b) < 0) std::swap(a, b);
  auto pick = [&](int64_t x, int64_t y) { return least ? std::min(x, y) : std::max(x, y); };
  Range range{pick(a.range().min, b.range().min), pick(a.max(), b.max())};
  return makeAtom({.kind = kind, .a = a, .b = b, .range = range});
}

/// True if `expr` is at least 0 by way of one side of a min or max: s - min(s, 8), say.
bool nonNegativeByOneSide(const IntExpr& expr) {
  for (const IntExpr::Term& term : expr.terms()) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() != 1 || atom.kind != (term.coefficient < 0 ? Atom::Min : Atom::Max)) {
      continue;
    }
    IntExpr rest = addTermwise(expr, -fromTerm(term));
    return provablyAtMost(0, rest + atom.a * term.coefficient) ||
           provablyAtMost(0, rest + atom.b * term.coefficient);
  }
  return false;
}

/// True if `expr` is at least 0 however its outermost division rounds: 2 * div(s + 1, 2) - s, say.
bool nonNegativeDespiteRounding(const IntExpr& expr) {
  const IntExpr::Term* outermost = nullptr;
  for (const IntExpr::Term& term : expr.terms()) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() == 1 && atom.kind == Atom::FloorDiv && atom.b.constant() > 0 &&
        (outermost == nullptr || atom.size > outermost->factors.front()->size)) {
      outermost = &term;
    }
  }
  if (outermost == nullptr || expr.terms().size() == 1) return false;
  const Atom& division = *outermost->factors.front();
  const int64_t divisor = division.b.offset();
  if (!fitsInt32(expr.range()) || !fitsInt32(division.a.range())) return false;
  // Everything is multiplied by the divisor, and a whole number above -1 is at least 0.
  const IntExpr worst = outermost->coefficient > 0 ? division.a - (divisor - 1) : division.a;
  const IntExpr rest = addTermwise(expr, -fromTerm(*outermost));
  return provablyAtMost(1 - divisor, addTermwise(rest * divisor, worst * outermost->coefficient));
}

}  // namespace

Range IntExpr::range() const {
  Range total{offset_, offset_};
  for (const Term& term : terms()) {
    Range range = rangeOf(term);
    total = {saturate(total.min + range.min), saturate(total.max + range.max)};
  }
  return total;
}

bool provablyAtMost(const IntExpr& a, const IntExpr& b) {
  IntExpr gap = b - a;
  Range range = gap.range();
  if (range.min >= 0) return true;
  if (range.max < 0 || !gap.hasSymbols()) return false;
  IntExpr least = symbolicBound(gap, /*upper=*/false);
  return nonNegativeFromMinimum(least) || nonNegativeByOneSide(least) ||
         nonNegativeDespiteRounding(least);
}

IntExpr min(const IntExpr& a, const IntExpr& b) {
  if (a.isConstant() && b.isConstant()) return std::min(a.offset(), b.offset());
  return extremum(Atom::Min, a, b);
}

IntExpr max(const IntExpr& a, const IntExpr& b) {
  if (a.isConstant() && b.isConstant()) return std::max(a.offset(), b.offset());
  return extremum(Atom::Max, a, b);
}

}  // namespace vkc
