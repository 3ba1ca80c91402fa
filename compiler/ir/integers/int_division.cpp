// Floor division and remainder of IntExprs: the rules that make reshapes cancel.
//
// A divisor that may be 0 but not negative is taken to be positive. It is then an extent, and an
// iteration space with an empty axis has no points at which to be wrong.
#include <algorithm>
#include <numeric>

#include "compiler/ir/integers/int_atoms.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

using Term = IntExpr::Term;

int64_t floorQuotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

/// The term of `divisor` with the most factors, or its value if it is a constant.
Term leadingTerm(const IntExpr& divisor) {
  Term lead{divisor.offset(), {}};
  for (const Term& term : divisor.terms()) {
    if (term.factors.size() > lead.factors.size()) lead = term;
  }
  return lead;
}

bool removeFactor(Term& term, const AtomRef& atom) {
  auto found = llvm::find_if(term.factors, [&](auto& factor) { return sameAtom(factor, atom); });
  if (found == term.factors.end()) return false;
  term.factors.erase(found);
  return true;
}

std::optional<Term> exactQuotient(Term term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const AtomRef& atom : divisor.factors) {
    if (!removeFactor(term, atom)) return std::nullopt;
  }
  return term;
}

/// `quotient * divisor + rest`.
struct Split {
  IntExpr quotient;
  IntExpr rest;
};

/// Takes the evident multiples of `divisor` out of `value`.
Split splitMultiples(const IntExpr& value, const IntExpr& divisor) {
  Split split{0, value};
  Term lead = leadingTerm(divisor);
  for (const Term& term : value.terms()) {
    std::optional<Term> multiple = exactQuotient(term, lead);
    if (!multiple) continue;
    IntExpr rest = addTermwise(split.rest, -(fromTerm(*multiple) * divisor));
    if (rest.terms().size() >= split.rest.terms().size()) continue;
    split = {addTermwise(split.quotient, fromTerm(*multiple)), rest};
  }
  if (divisor.isConstant()) {
    int64_t whole = floorQuotient(split.rest.offset(), divisor.offset());
    split = {split.quotient + whole, split.rest - whole * divisor.offset()};
  }
  return split;
}

std::optional<IntExpr> exactQuotient(const IntExpr& value, const IntExpr& divisor) {
  Split split = splitMultiples(value, divisor);
  return split.rest == 0 ? std::optional(split.quotient) : std::nullopt;
}

bool isBelow(const IntExpr& value, const IntExpr& limit) {
  return provablyAtMost(0, value) && provablyAtMost(value + 1, limit);
}

/// `value` is `high * unit + low` with 0 <= low < unit, and `divisor` is `unit * count`.
struct Digits {
  IntExpr high, low, unit, count;
};

/// Finds a part of `value` that is too small to affect its quotient, as `lane` is in
/// (4 * vector + lane) / 64.
std::optional<Digits> splitLowDigit(const IntExpr& value, const IntExpr& divisor) {
  int64_t content = divisor.offset();
  for (const Term& term : divisor.terms()) content = std::gcd(content, term.coefficient);
  for (const Term& term : value.terms()) {
    Term common{std::gcd(term.coefficient, content), {}};
    Term available = leadingTerm(divisor);
    for (const AtomRef& atom : term.factors) {
      if (atom->range.min >= 0 && removeFactor(available, atom)) common.factors.push_back(atom);
    }
    IntExpr unit = fromTerm(common);
    if (unit == 1) continue;
    std::optional<IntExpr> count = exactQuotient(divisor, unit);
    Split split = splitMultiples(value, unit);
    if (count && isBelow(split.rest, unit)) return Digits{split.quotient, split.rest, unit, *count};
  }
  return std::nullopt;
}

Range quotientRange(Range value, Range divisor) {
  if (divisor.min < 0) {
    int64_t size = std::max(std::abs(value.min), std::abs(value.max));
    return {-size, size};
  }
  int64_t least = std::max<int64_t>(divisor.min, 1);
  return {floorQuotient(value.min, value.min < 0 ? least : divisor.max),
          floorQuotient(value.max, value.max < 0 ? divisor.max : least)};
}

IntExpr quotientAtom(const IntExpr& a, const IntExpr& b) {
  return makeAtom(
      {.kind = Atom::FloorDiv, .a = a, .b = b, .range = quotientRange(a.range(), b.range())});
}

IntExpr remainderAtom(const IntExpr& a, const IntExpr& b) {
  Range range{std::min<int64_t>(b.range().min + 1, 0), std::max<int64_t>(b.max() - 1, 0)};
  if (range.min == 0 && a.range().min >= 0) range.max = std::min(range.max, a.max());
  return makeAtom({.kind = Atom::Mod, .a = a, .b = b, .range = range});
}

/// The quotient, if one side of a min or max in `value` always decides it. So it does where an
/// image is padded by max(..., 0) and then taken with a stride.
std::optional<IntExpr> divideOneSide(const IntExpr& value, const IntExpr& divisor) {
  for (const Term& term : value.terms()) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() != 1 || (atom.kind != Atom::Min && atom.kind != Atom::Max)) continue;
    const IntExpr rest = addTermwise(value, -fromTerm(term));
    const IntExpr a = floorDiv(rest + atom.a * term.coefficient, divisor);
    const IntExpr b = floorDiv(rest + atom.b * term.coefficient, divisor);
    const bool takesGreater = (atom.kind == Atom::Max) == (term.coefficient > 0);
    if (provablyAtMost(a, b)) return takesGreater ? b : a;
    if (provablyAtMost(b, a)) return takesGreater ? a : b;
    break;
  }
  return std::nullopt;
}

/// Rules for a quotient of sizes alone, by a constant.
std::optional<IntExpr> divideSizes(const IntExpr& value, int64_t divisor) {
  const Term& first = value.terms().front();
  // One spelling for a quotient that rounds up.
  if (llvm::all_of(value.terms(), [](const Term& term) { return term.coefficient < 0; })) {
    return -ceilDiv(-value, divisor);
  }
  // A GPU has 32 bits for `samples * 22050 / 44101`.
  if (value.terms().size() == 1 && !fitsInt32(value.range()) &&
      first.coefficient <= INT32_MAX / divisor) {
    const IntExpr size = fromTerm({1, first.factors});
    if (first.coefficient > 1 && size.max() > divisor) {
      return floorDiv(size, divisor) * first.coefficient +
             quotientAtom(mod(size, divisor) * first.coefficient + value.offset(), divisor);
    }
  }
  return divideOneSide(value, divisor);
}

/// `value` holds no evident multiple of `divisor`, which is positive.
IntExpr divideRest(const IntExpr& value, const IntExpr& divisor) {
  if (isBelow(value, divisor)) return 0;
  if (auto digits = splitLowDigit(value, divisor)) return floorDiv(digits->high, digits->count);
  IntExpr variable = value - value.offset();
  if (const Atom* atom = variable.asAtom(); atom && !atom->isLeaf() && atom->b.range().min >= 0) {
    if (atom->kind == Atom::FloorDiv) {
      return floorDiv(atom->a + atom->b * value.offset(), atom->b * divisor);
    }
    if (atom->kind == Atom::Mod && value.offset() == 0) {
      if (auto count = exactQuotient(atom->b, divisor)) {
        return mod(floorDiv(atom->a, divisor), *count);
      }
    }
  }
  if (divisor.isConstant() && !value.isConstant() && !variesInRun(value)) {
    if (auto quotient = divideSizes(value, divisor.offset())) return *quotient;
  }
  return quotientAtom(value, divisor);
}

}  // namespace

IntExpr floorDiv(const IntExpr& a, const IntExpr& b) {
  if (a.isConstant() && b.isConstant()) return floorQuotient(a.offset(), b.offset());
  if (b == 0) return 0;
  if (b == 1) return a;
  if (b.max() <= 0) return floorDiv(-a, -b);
  if (b.range().min < 0) return quotientAtom(a, b);
  Split split = splitMultiples(a, b);
  return split.quotient + divideRest(split.rest, b);
}

IntExpr mod(const IntExpr& a, const IntExpr& b) {
  if (b == 0 || b == 1) return 0;
  if (a.isConstant() && b.isConstant()) {
    return a.offset() - floorQuotient(a.offset(), b.offset()) * b.offset();
  }
  if (b.max() <= 0) return -mod(-a, -b);
  if (b.range().min < 0) return remainderAtom(a, b);

  IntExpr rest = splitMultiples(a, b).rest;
  if (isBelow(rest, b)) return rest;
  if (auto digits = splitLowDigit(rest, b)) {
    return mod(digits->high, digits->count) * digits->unit + digits->low;
  }
  // An inner remainder whose period is a multiple of this one changes nothing.
  for (const Term& term : rest.terms()) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() == 1 && atom.kind == Atom::Mod && atom.b.range().min >= 0 &&
        exactQuotient(atom.b * term.coefficient, b)) {
      return mod(addTermwise(rest, -fromTerm(term)) + atom.a * term.coefficient, b);
    }
  }
  Range periods = quotientRange(rest.range(), b.range());
  if (periods.min == periods.max) return rest - b * periods.min;
  return remainderAtom(rest, b);
}

IntExpr ceilDiv(const IntExpr& a, const IntExpr& b) { return floorDiv(a + b - 1, b); }

}  // namespace vkc
