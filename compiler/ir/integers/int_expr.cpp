// The polynomial form of IntExpr. Division is in int_division.cpp and bounds in int_bounds.cpp.
#include "compiler/ir/integers/int_expr.h"

#include <algorithm>

#include "compiler/ir/integers/int_atoms.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

int compareNumbers(int64_t a, int64_t b) {
  return static_cast<int>(a > b) - static_cast<int>(a < b);
}

int compareAtoms(const AtomRef& a, const AtomRef& b) {
  if (a == b) return 0;
  if (int order = compareNumbers(a->kind, b->kind)) return order;
  if (int order = compareNumbers(a->id, b->id)) return order;
  if (int order = compare(a->a, b->a)) return order;
  return compare(a->b, b->b);
}

int compareFactors(ArrayRef<AtomRef> a, ArrayRef<AtomRef> b) {
  for (auto [x, y] : llvm::zip(a, b)) {
    if (int order = compareAtoms(x, y)) return order;
  }
  return compareNumbers(std::ssize(a), std::ssize(b));
}

bool anyFactor(const IntExpr& expr, llvm::function_ref<bool(const Atom&)> test) {
  return llvm::any_of(expr.terms(), [&](const IntExpr::Term& term) {
    return llvm::any_of(term.factors, [&](const AtomRef& atom) { return test(*atom); });
  });
}

bool containsTerms(const IntExpr& whole, const IntExpr& part) {
  return llvm::all_of(part.terms(), [&](const IntExpr::Term& wanted) {
    return llvm::any_of(whole.terms(), [&](const IntExpr::Term& term) {
      return term.coefficient == wanted.coefficient &&
             compareFactors(term.factors, wanted.factors) == 0;
    });
  });
}

/// Undoes a split: k * c * (x / c) + k * (x % c) is k * x.
IntExpr rejoinDivisions(const IntExpr& expr) {
  if (!anyFactor(expr, [](const Atom& atom) { return atom.kind == Atom::FloorDiv; })) return expr;
  for (const IntExpr::Term& term : expr.terms()) {
    for (const AtomRef& factor : term.factors) {
      if (factor->kind != Atom::Mod || factor->b.range().min < 0) continue;
      IntExpr::Term others = term;
      others.factors.erase(llvm::find(others.factors, factor));
      IntExpr scale = fromTerm(others);
      IntExpr partner = floorDiv(factor->a, factor->b) * factor->b * scale;
      if (partner.isConstant() || !containsTerms(expr, partner)) continue;
      return addTermwise(addTermwise(expr, -partner), -fromTerm(term)) + factor->a * scale;
    }
  }
  return expr;
}

/// A size that is rounded to a multiple: s + mod(-s, c) is c * div(s + c - 1, c).
IntExpr absorbRemainders(const IntExpr& expr) {
  for (const IntExpr::Term& term : expr.terms()) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() != 1 || atom.kind != Atom::Mod || !atom.b.isConstant() ||
        variesInRun(atom.a) || !containsTerms(expr, atom.a * -term.coefficient)) {
      continue;
    }
    const IntExpr remainder = addTermwise(atom.a, floorDiv(atom.a, atom.b) * -atom.b);
    return addTermwise(expr, -fromTerm(term)) + remainder * term.coefficient;
  }
  return expr;
}

IntExpr rejoined(const IntExpr& expr) { return absorbRemainders(rejoinDivisions(expr)); }

IntExpr applyAtom(Atom::Kind kind, const IntExpr& a, const IntExpr& b) {
  switch (kind) {
    case Atom::FloorDiv:
      return floorDiv(a, b);
    case Atom::Mod:
      return mod(a, b);
    case Atom::Min:
      return min(a, b);
    default:
      return max(a, b);
  }
}

void printAtom(llvm::raw_ostream& out, const Atom& atom) {
  if (atom.kind == Atom::Symbol || atom.kind == Atom::Coordinate) {
    out << (atom.kind == Atom::Symbol ? 's' : 'd') << atom.id;
  } else if (atom.kind == Atom::Lookup) {
    out << "lookup(" << atom.id << ", " << atom.a << ')';
  } else {
    static constexpr const char* kNames[] = {"div", "mod", "min", "max"};
    out << kNames[atom.kind - Atom::FloorDiv] << '(' << atom.a << ", " << atom.b << ')';
  }
}

}  // namespace

bool sameAtom(const AtomRef& a, const AtomRef& b) { return compareAtoms(a, b) == 0; }

IntExpr fromTerm(const IntExpr::Term& term) { return IntExpr::sum({term}, 0); }

IntExpr addTermwise(const IntExpr& a, const IntExpr& b) {
  std::vector<IntExpr::Term> terms = a.terms().vec();
  llvm::append_range(terms, b.terms());
  return IntExpr::sum(std::move(terms), a.offset() + b.offset());
}

IntExpr makeAtom(Atom atom) {
  if (atom.range.min == atom.range.max) return atom.range.min;
  atom.axes |= atom.a.axes() | atom.b.axes();
  if (!atom.isLeaf()) {
    atom.hasSymbols = atom.a.hasSymbols() || atom.b.hasSymbols();
    atom.hasLookups = atom.a.hasLookups() || atom.b.hasLookups();
    atom.size += atom.a.size() + atom.b.size();
  }
  return IntExpr(std::make_shared<const Atom>(std::move(atom)));
}

IntExpr::IntExpr(AtomRef atom)
    : terms_(std::make_shared<const std::vector<Term>>(1, Term{1, {std::move(atom)}})) {}

IntExpr IntExpr::symbol(unsigned id, Range range) {
  return makeAtom({.kind = Atom::Symbol, .id = id, .range = range, .hasSymbols = true});
}

IntExpr IntExpr::coordinate(unsigned axis, const IntExpr& extent) {
  return makeAtom({.kind = Atom::Coordinate,
                   .id = axis,
                   .a = extent,
                   .range = {0, std::max<int64_t>(extent.max() - 1, 0)},
                   .axes = uint64_t{1} << axis});
}

IntExpr IntExpr::lookup(unsigned operand, const IntExpr& extent) {
  return makeAtom({.kind = Atom::Lookup,
                   .id = operand,
                   .a = extent,
                   .range = {0, std::max<int64_t>(extent.max() - 1, 0)},
                   .hasSymbols = extent.hasSymbols(),
                   .hasLookups = true});
}

IntExpr IntExpr::sum(std::vector<Term> terms, int64_t offset) {
  for (Term& term : terms) {
    llvm::sort(term.factors, [](auto& a, auto& b) { return compareAtoms(a, b) < 0; });
  }
  llvm::sort(terms, [](auto& a, auto& b) { return compareFactors(a.factors, b.factors) < 0; });
  IntExpr result(offset);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      result.offset_ += term.coefficient;
    } else if (!merged.empty() && compareFactors(merged.back().factors, term.factors) == 0) {
      merged.back().coefficient += term.coefficient;
    } else {
      merged.push_back(std::move(term));
    }
  }
  llvm::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

std::optional<int64_t> IntExpr::constant() const {
  return isConstant() ? std::optional(offset_) : std::nullopt;
}

const Atom* IntExpr::asAtom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

uint64_t IntExpr::axes() const {
  uint64_t axes = 0;
  for (const Term& term : terms()) {
    for (const AtomRef& atom : term.factors) axes |= atom->axes;
  }
  return axes;
}

bool IntExpr::hasSymbols() const {
  return anyFactor(*this, [](const Atom& atom) { return atom.hasSymbols; });
}

bool IntExpr::hasLookups() const {
  return anyFactor(*this, [](const Atom& atom) { return atom.hasLookups; });
}

unsigned IntExpr::size() const {
  unsigned size = 0;
  for (const Term& term : terms()) {
    for (const AtomRef& atom : term.factors) size += atom->size;
  }
  return size;
}

IntExpr IntExpr::substitute(llvm::function_ref<std::optional<IntExpr>(const Atom&)> replace) const {
  if (isConstant()) return *this;
  auto rebuild = [&](const AtomRef& atom) {
    if (!atom->isLeaf()) {
      return applyAtom(atom->kind, atom->a.substitute(replace), atom->b.substitute(replace));
    }
    if (std::optional<IntExpr> value = replace(*atom)) return *value;
    if (!atom->a.hasSymbols()) return IntExpr(atom);
    IntExpr extent = atom->a.substitute(replace);
    return atom->kind == Atom::Lookup ? lookup(atom->id, extent) : coordinate(atom->id, extent);
  };
  if (asAtom()) return rebuild(terms().front().factors.front());
  std::vector<Term> all;
  int64_t offset = offset_;
  for (const Term& term : terms()) {
    IntExpr product = term.coefficient;
    for (const AtomRef& atom : term.factors) product = product * rebuild(atom);
    llvm::append_range(all, product.terms());
    offset += product.offset();
  }
  return rejoined(sum(std::move(all), offset));
}

IntExpr IntExpr::at(ArrayRef<IntExpr> coordinates) const {
  if (axes() == 0) return *this;
  return substitute([&](const Atom& atom) -> std::optional<IntExpr> {
    if (atom.kind != Atom::Coordinate) return std::nullopt;
    return coordinates[atom.id];
  });
}

int64_t IntExpr::evaluate(llvm::function_ref<int64_t(const Atom&)> valueOf) const {
  int64_t total = offset_;
  for (const Term& term : terms()) {
    int64_t product = term.coefficient;
    for (const AtomRef& atom : term.factors) {
      product *= atom->isLeaf()
                     ? valueOf(*atom)
                     : applyAtom(atom->kind, atom->a.evaluate(valueOf), atom->b.evaluate(valueOf))
                           .offset();
    }
    total += product;
  }
  return total;
}

IntExpr operator+(const IntExpr& a, const IntExpr& b) {
  if (!a.isConstant() && !b.isConstant()) return rejoined(addTermwise(a, b));
  IntExpr result = a.isConstant() ? b : a;
  result.offset_ = a.offset_ + b.offset_;
  return result;
}

IntExpr operator*(const IntExpr& a, const IntExpr& b) {
  if (a.isConstant() && b.isConstant()) return a.offset_ * b.offset_;
  if (a.constant() == 1) return b;
  if (b.constant() == 1) return a;
  std::vector<IntExpr::Term> terms;
  for (const IntExpr::Term& x : a.terms()) {
    if (b.offset_ != 0) terms.push_back({x.coefficient * b.offset_, x.factors});
    for (const IntExpr::Term& y : b.terms()) {
      terms.push_back({x.coefficient * y.coefficient, x.factors});
      llvm::append_range(terms.back().factors, y.factors);
    }
  }
  for (const IntExpr::Term& y : b.terms()) {
    if (a.offset_ != 0) terms.push_back({y.coefficient * a.offset_, y.factors});
  }
  return IntExpr::sum(std::move(terms), a.offset_ * b.offset_);
}

int compare(const IntExpr& a, const IntExpr& b) {
  if (a.terms_ != b.terms_) {
    if (int order = compareNumbers(std::ssize(a.terms()), std::ssize(b.terms()))) return order;
    for (auto [x, y] : llvm::zip(a.terms(), b.terms())) {
      if (int order = compareNumbers(x.coefficient, y.coefficient)) return order;
      if (int order = compareFactors(x.factors, y.factors)) return order;
    }
  }
  return compareNumbers(a.offset_, b.offset_);
}

llvm::raw_ostream& operator<<(llvm::raw_ostream& out, const IntExpr& expr) {
  if (expr.isConstant()) return out << expr.offset();
  for (const IntExpr::Term& term : expr.terms()) {
    if (&term != &expr.terms().front()) {
      out << (term.coefficient < 0 ? " - " : " + ");
    } else if (term.coefficient < 0) {
      out << '-';
    }
    if (std::abs(term.coefficient) != 1) out << std::abs(term.coefficient) << '*';
    llvm::interleave(
        term.factors, out, [&](const AtomRef& atom) { printAtom(out, *atom); }, "*");
  }
  if (expr.offset() != 0) out << (expr.offset() < 0 ? " - " : " + ") << std::abs(expr.offset());
  return out;
}

}  // namespace vkc
