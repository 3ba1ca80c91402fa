// Integer arithmetic on sizes and coordinates, kept in a simplified form.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/raw_ostream.h"

namespace vkc {

using llvm::ArrayRef;

struct Atom;
using AtomRef = std::shared_ptr<const Atom>;

/// Inclusive bounds.
struct Range {
  int64_t min = 0;
  int64_t max = 0;
};

/// A polynomial over atoms. Every operation simplifies with what is known of the atoms' ranges, so
/// that a view of a view costs no more than one, and `==` usually sees through spelling.
class IntExpr {
 public:
  struct Term {
    int64_t coefficient = 0;
    /// Sorted, and never empty.
    std::vector<AtomRef> factors;
  };

  IntExpr(int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)
  explicit IntExpr(AtomRef atom);

  /// Symbol `id` of the function: an integer that is fixed for the length of a run.
  static IntExpr symbol(unsigned id, Range range);
  /// Coordinate `axis` of a node's iteration space, in [0, extent). It is 0 if the extent is 1.
  static IntExpr coordinate(unsigned axis, const IntExpr& extent);
  /// Operand `operand` of the Expr that holds this index, clamped to [0, extent).
  static IntExpr lookup(unsigned operand, const IntExpr& extent);

  ArrayRef<Term> terms() const { return terms_ ? ArrayRef<Term>(*terms_) : ArrayRef<Term>(); }
  int64_t offset() const { return offset_; }
  bool isConstant() const { return !terms_; }
  std::optional<int64_t> constant() const;
  /// The atom, if the expression is exactly one atom.
  const Atom* asAtom() const;

  /// Bounds that hold for all values of the atoms. They need not be tight.
  Range range() const;
  int64_t max() const { return range().max; }

  /// A bit for each coordinate that the value depends on.
  uint64_t axes() const;
  bool hasSymbols() const;
  bool hasLookups() const;
  /// The number of atoms, nested ones included.
  unsigned size() const;

  /// Replaces each symbol, coordinate and lookup for which `replace` gives a value.
  IntExpr substitute(llvm::function_ref<std::optional<IntExpr>(const Atom&)> replace) const;
  /// Replaces coordinate `i` by `coordinates[i]`.
  IntExpr at(ArrayRef<IntExpr> coordinates) const;
  /// The value, given that of each symbol, coordinate and lookup.
  int64_t evaluate(llvm::function_ref<int64_t(const Atom&)> valueOf) const;

  friend IntExpr operator+(const IntExpr& a, const IntExpr& b);
  friend IntExpr operator*(const IntExpr& a, const IntExpr& b);
  /// A total order on the simplified form: negative, zero or positive.
  friend int compare(const IntExpr& a, const IntExpr& b);
  /// The sum of `terms`, which may be in any order, and `offset`.
  static IntExpr sum(std::vector<Term> terms, int64_t offset);

 private:
  /// Sorted by factors; null for a constant.
  std::shared_ptr<const std::vector<Term>> terms_;
  int64_t offset_ = 0;
};

struct Atom {
  enum Kind : uint8_t { Symbol, Coordinate, Lookup, FloorDiv, Mod, Min, Max };

  Kind kind = Symbol;
  /// The symbol, axis or operand.
  unsigned id = 0;
  /// The two operands. For a coordinate or a lookup, `a` is the extent.
  IntExpr a, b;

  // Facts about the whole subtree, computed once.
  Range range;
  uint64_t axes = 0;
  bool hasSymbols = false;
  bool hasLookups = false;
  unsigned size = 1;

  bool isLeaf() const { return kind <= Lookup; }
};

IntExpr operator+(const IntExpr& a, const IntExpr& b);
IntExpr operator*(const IntExpr& a, const IntExpr& b);
int compare(const IntExpr& a, const IntExpr& b);
inline IntExpr operator-(const IntExpr& a) { return a * -1; }
inline IntExpr operator-(const IntExpr& a, const IntExpr& b) { return a + b * -1; }
inline bool operator==(const IntExpr& a, const IntExpr& b) { return compare(a, b) == 0; }

/// Division that rounds down, and its remainder, as in Python. A divisor of 0 gives 0.
IntExpr floorDiv(const IntExpr& a, const IntExpr& b);
IntExpr mod(const IntExpr& a, const IntExpr& b);
IntExpr ceilDiv(const IntExpr& a, const IntExpr& b);
IntExpr min(const IntExpr& a, const IntExpr& b);
IntExpr max(const IntExpr& a, const IntExpr& b);

/// True if `a <= b` for all values of the atoms. False means only that there is no proof.
bool provablyAtMost(const IntExpr& a, const IntExpr& b);

/// Prints symbols as s0, coordinates as d0 and lookups as `lookup(operand, extent)`.
llvm::raw_ostream& operator<<(llvm::raw_ostream& out, const IntExpr& expr);

}  // namespace vkc
