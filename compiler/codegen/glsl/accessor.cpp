#include "compiler/codegen/glsl/accessor.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "llvm/ADT/StringExtras.h"

namespace vkc {
namespace {

const char* infixOf(ExprKind kind, ScalarType type) {
  bool boolean = type == ScalarType::Bool;
  switch (kind) {
    case ExprKind::Add:
      return "+";
    case ExprKind::Sub:
      return "-";
    case ExprKind::Mul:
      return "*";
    case ExprKind::And:
      return boolean ? "&&" : "&";
    case ExprKind::Or:
      return boolean ? "||" : "|";
    case ExprKind::Xor:
      return boolean ? "!=" : "^";
    default:
      return nullptr;
  }
}

/// A test with the same outcome and no common factor, which the lanes of a vector then share.
IntExpr withoutCommonFactor(const IntExpr& tested) {
  int64_t factor = 0;
  for (const IntExpr::Term& term : tested.terms()) factor = std::gcd(factor, term.coefficient);
  return factor > 1 ? floorDiv(tested, factor) : tested;
}

/// `a * multiplier >> shift` is `a / divisor` for every a from 0 to some bound, and fits a uint.
struct Reciprocal {
  uint64_t multiplier = 0;
  unsigned shift = 0;
};

std::optional<Reciprocal> reciprocalOf(uint64_t divisor, uint64_t largest) {
  if (largest > INT32_MAX) return std::nullopt;
  if (std::has_single_bit(divisor))
    return Reciprocal{1, static_cast<unsigned>(std::countr_zero(divisor))};
  for (unsigned shift = 0; shift < 32; ++shift) {
    const uint64_t multiplier = (uint64_t{1} << shift) / divisor + 1;
    if (multiplier * largest > UINT32_MAX) break;
    const uint64_t excess = multiplier * divisor - (uint64_t{1} << shift);
    if (excess * largest < uint64_t{1} << shift) return Reciprocal{multiplier, shift};
  }
  return std::nullopt;
}

/// The n of `0 <= x and x <= n`, which is one comparison of uints.
std::optional<int64_t> testedRange(const Expr& expr) {
  const auto isBound = [](const Expr& each) {
    return each->kind == ExprKind::NonNegative && each->operands.empty();
  };
  if (expr->kind != ExprKind::And || !llvm::all_of(expr->operands, isBound)) return std::nullopt;
  const IntExpr& tested = expr->operands[0]->indices[0];
  const std::optional<int64_t> most = (tested + expr->operands[1]->indices[0]).constant();
  // Lanes of a vector share a test only once its common factor is gone.
  const bool isBare = withoutCommonFactor(tested) == tested;
  return most && *most >= 0 && *most <= INT32_MAX && isBare ? most : std::nullopt;
}

/// Dividing by such a literal is multiplying by its reciprocal.
bool isPowerOfTwo(const Expr& expr) {
  int exponent = 0;
  return expr->kind == ExprKind::Literal && expr->type == ScalarType::Float &&
         std::abs(std::frexp(expr->value, &exponent)) == 0.5 && std::abs(exponent) < 126;
}

/// The x of `1 + erf(x)`, or null.
Expr argumentOfOnePlusErf(const Expr& expr) {
  if (expr->kind != ExprKind::Add) return {};
  for (const unsigned side : {0, 1}) {
    const Expr& one = expr->operands[1 - side];
    if (expr->operands[side]->kind == ExprKind::Erf && one->kind == ExprKind::Literal &&
        one->value == 1)
      return expr->operands[side]->operands[0];
  }
  return {};
}

/// Whether `expr` is `to_int(min(max(x, low), high))` with literals that an int holds, as when a
/// tensor is quantised.
bool convertsClamped(const Expr& expr) {
  if (expr->kind != ExprKind::ToInt || expr->operands[0]->kind != ExprKind::Min) return false;
  const Expr& raised = expr->operands[0]->operands[0];
  if (raised->kind != ExprKind::Max || raised->type != ScalarType::Float) return false;
  const Expr& low = raised->operands[1];
  const Expr& high = expr->operands[0]->operands[1];
  return low->kind == ExprKind::Literal && high->kind == ExprKind::Literal &&
         INT16_MIN <= low->value && low->value <= high->value && high->value <= UINT16_MAX;
}

}  // namespace

bool Accessor::subtracts(const IntExpr& expr) {
  return llvm::any_of(expr.terms(), [](const IntExpr::Term& term) {
    return term.coefficient < 0 || llvm::any_of(term.factors, [](const AtomRef& atom) {
             return !atom->isLeaf() && (subtracts(atom->a) || subtracts(atom->b));
           });
  });
}

IntExpr Accessor::position(llvm::StringRef name, const IntExpr& extent) {
  parameters_.push_back(concat("int ", name));
  positions_.push_back(name.str());
  return IntExpr::coordinate(positions_.size() - 1, extent);
}

std::vector<Expr> Accessor::vector(llvm::StringRef name, ScalarType type) {
  parameters_.push_back(concat(glslVectorType(type), " ", name));
  std::vector<Expr> lanes;
  for (char lane : {'x', 'y', 'z', 'w'}) lanes.push_back(opaque(type, concat(name, ".", lane)));
  return lanes;
}

std::vector<Expr> Accessor::vectors(llvm::StringRef name, ScalarType type, unsigned count) {
  parameters_.push_back(concat(glslVectorType(type), " ", name, "[", count, "]"));
  std::vector<Expr> lanes;
  for (unsigned i = 0; i < 4 * count; ++i) {
    lanes.push_back(opaque(type, concat(name, "[", i / 4, "].", "xyzw"[i % 4])));
  }
  return lanes;
}

Expr Accessor::opaque(ScalarType type, std::string text) {
  Expr leaf = accumulator(type);
  values_[leaf.get()] = {leaf, std::move(text)};
  return leaf;
}

Expr Accessor::dotOfBytes(Expr sum, ArrayRef<Expr> a, ArrayRef<Expr> b) {
  shader_.requireExtension("GL_EXT_integer_dot_product");
  for (const auto& [first, second] : llvm::zip(a, b)) {
    const std::string left = value(first);
    const std::string right = concat(mixesSigns() ? "uint(" : "(", value(second), ")");
    const std::string dot = let("int", concat("dotPacked4x8EXT(", left, ", ", right, ")"));
    sum = computed(sum + opaque(ScalarType::Int, dot));
  }
  return sum;
}

std::string Accessor::let(llvm::StringRef type, const std::string& text) {
  auto [entry, added] = variables_.try_emplace(text, concat("v", variables_.size()));
  if (added) body_ += concat("  ", type, " ", entry->second, " = ", text, ";\n");
  return entry->second;
}

std::string Accessor::value(const Expr& expr) {
  if (auto known = values_.find(expr.get()); known != values_.end()) return known->second.second;
  std::string name = compute(expr);
  values_[expr.get()] = {expr, name};
  return name;
}

std::string Accessor::compute(const Expr& expr) {
  switch (expr->kind) {
    case ExprKind::Literal:
      return glslLiteral(expr->type, expr->value);
    case ExprKind::Load:
      return loadValue(expr, expr->type);
    case ExprKind::Index:
      return index(boundIndices(expr)[0]);
    case ExprKind::NonNegative:
      return let("bool", index(withoutCommonFactor(boundIndices(expr)[0])) + " >= 0");
    case ExprKind::Select:
      return selectValue(expr);
    default:
      break;
  }
  const Expr& first = expr->operands.front();
  if (expr->kind == ExprKind::ToFloat && first->kind == ExprKind::Load) {
    return loadValue(first, ScalarType::Float);
  }
  const Expr& last = expr->operands.back();
  if (const std::optional<int64_t> most = testedRange(expr)) {
    return let("bool",
               concat("uint(", index(first->indices[0]), ") <= uint(", shader_.size(*most), ")"));
  }
  if (expr->kind == ExprKind::Div && isPowerOfTwo(last))
    return value(first * floatLiteral(1 / last->value));
  if (const Expr x = argumentOfOnePlusErf(expr))
    return let("float", concat("onePlusErf(", value(x), ")"));
  if (convertsClamped(expr)) {
    const Expr& raised = first->operands[0];
    return let("int", concat("clampedToInt(", value(raised->operands[0]), ", ",
                             value(raised->operands[1]), ", ", value(first->operands[1]), ")"));
  }
  std::vector<std::string> operands;
  for (const Expr& operand : expr->operands) operands.push_back(value(operand));
  // Where the driver keeps NaN, one comparison passes it on. Other shaders are shared with the
  // program for drivers that do not.
  if ((expr->kind == ExprKind::Max || expr->kind == ExprKind::Min) && shader_.isSpecialized() &&
      shader_.variant.features.preserveNan && last->kind == ExprKind::Literal &&
      last->type == ScalarType::Float && std::isfinite(last->value)) {
    return let("float", concat(operands[0], expr->kind == ExprKind::Max ? " < " : " > ",
                               operands[1], " ? ", operands[1], " : ", operands[0]));
  }
  if (const char* infix = infixOf(expr->kind, first->type)) {
    return let(glslType(expr->type), concat(operands[0], " ", infix, " ", operands[1]));
  }
  return let(glslType(expr->type),
             concat("op_", infoOf(expr->kind).name, "(", llvm::join(operands, ", "), ")"));
}

std::string Accessor::selectValue(const Expr& expr) {
  std::string condition = value(expr->operands[0]);
  std::string chosen = value(expr->operands[1]);
  std::string other = value(expr->operands[2]);
  // Zeroing a pair of halves before they are unpacked takes one selection, and keeps them packed.
  if (auto packed = halves_.find(chosen);
      packed != halves_.end() && other == glslLiteral(ScalarType::Float, 0)) {
    return unpackHalf(
        {let("uint", concat(condition, " ? ", packed->second.word, " : 0u")), packed->second.half});
  }
  return let(glslType(expr->type), concat(condition, " ? ", chosen, " : ", other));
}

Indices Accessor::boundIndices(const Expr& expr) {
  if (expr->operands.empty()) return expr->indices;
  auto bind = [&](const Atom& atom) -> std::optional<IntExpr> {
    if (atom.kind != Atom::Lookup) return std::nullopt;
    std::string wanted = value(expr->operands[atom.id]);
    std::string name = let("int", concat("max(min(", wanted, ", ", index(atom.a - 1), "), 0)"));
    if (!llvm::is_contained(lookups_, name)) lookups_.push_back(name);
    return IntExpr::lookup(llvm::find(lookups_, name) - lookups_.begin(), atom.a);
  };
  Indices indices;
  for (const IntExpr& original : expr->indices) indices.push_back(original.substitute(bind));
  return indices;
}

std::string Accessor::index(const IntExpr& expr) {
  // Kernels list their innermost loop's position last; summed in that order, the rest hoists.
  std::vector<IntExpr::Term> terms = expr.terms().vec();
  auto lastPosition = [](const IntExpr::Term& term) {
    return std::bit_width(IntExpr::sum({term}, 0).axes());
  };
  llvm::stable_sort(terms, [&](auto& a, auto& b) { return lastPosition(a) < lastPosition(b); });

  std::string sum;
  for (const IntExpr::Term& term : terms) {
    std::vector<std::string> factors;
    for (const AtomRef& factor : term.factors) factors.push_back(atom(*factor));
    if (term.coefficient != 1 || shader_.isGeneral())
      factors.push_back(shader_.size(term.coefficient));
    std::string product = llvm::join(factors, " * ");
    if (!sum.empty()) {
      sum = let("int", concat(sum, " + ", product));
    } else {
      sum = factors.size() == 1 ? product : let("int", product);
    }
  }
  std::string offset = shader_.size(expr.offset());
  if (sum.empty()) return offset;
  return expr.offset() == 0 && !shader_.isGeneral() ? sum : let("int", concat(sum, " + ", offset));
}

std::string Accessor::atom(const Atom& atom) {
  if (atom.kind == Atom::Symbol) return shader_.symbol(atom.id);
  if (atom.kind == Atom::Coordinate) return positions_[atom.id];
  if (atom.kind == Atom::Lookup) return lookups_[atom.id];

  std::string a = index(atom.a);
  std::string b = index(atom.b);
  if (atom.kind == Atom::Min || atom.kind == Atom::Max) {
    const char* guarded = subtracts(atom.a) || subtracts(atom.b) ? "op_" : "";
    return let("int", concat(guarded, atom.kind == Atom::Min ? "min(" : "max(", a, ", ", b, ")"));
  }
  bool divides = atom.kind == Atom::FloorDiv;
  const bool isNatural = atom.a.range().min >= 0 && atom.b.range().min > 0;
  if (auto divisor = static_cast<uint64_t>(atom.b.constant().value_or(0));
      std::has_single_bit(divisor) && !(isNatural && shader_.isGeneral())) {
    return let("int", divides ? concat(a, " >> ", std::countr_zero(divisor))
                              : concat(a, " & ", divisor - 1));
  }
  if (isNatural) {
    const std::string whole = quotient(a, atom);
    return divides ? whole : let("int", concat(a, " - ", whole, " * ", b));
  }
  return let("int", concat(divides ? "op_floor_div(" : "op_remainder(", a, ", ", b, ")"));
}

/// A driver knows nothing of the dividend's range, and so takes a dozen instructions.
std::string Accessor::quotient(const std::string& dividend, const Atom& division) {
  if (const std::optional<int64_t> divisor = division.b.constant()) {
    for (const int twos : {0, std::countr_zero<uint64_t>(*divisor)}) {
      if (const auto reciprocal = reciprocalOf(*divisor >> twos, division.a.max() >> twos)) {
        return let("int", concat("int((uint(", dividend, ") >> ", shader_.size(twos), ") * uint(",
                                 shader_.size(static_cast<int64_t>(reciprocal->multiplier)),
                                 ") >> ", shader_.size(reciprocal->shift), ")"));
      }
    }
  }
  return let("int", concat("over(", dividend, ", ", index(division.b), ")"));
}

std::string Accessor::vectorOf(ScalarType type, ArrayRef<Expr> lanes) {
  std::vector<std::string> names;
  for (const Expr& lane : lanes) names.push_back(value(lane));
  names.resize(4, glslLiteral(type, 0));
  return concat(glslVectorType(type), "(", llvm::join(names, ", "), ")");
}

void Accessor::returnScalar(const Expr& value) {
  finish(glslType(value->type), this->value(value));
}

void Accessor::returnVector(std::vector<Expr> lanes) {
  ScalarType type = lanes.front()->type;
  finish(glslVectorType(type), vectorOf(type, lanes));
}

void Accessor::returnVectors(ArrayRef<Expr> lanes) {
  std::vector<std::string> vectors;
  for (size_t first = 0; first < lanes.size(); first += 4) {
    vectors.push_back(vectorOf(lanes.front()->type, lanes.slice(first, 4)));
  }
  std::string type = concat(glslVectorType(lanes.front()->type), "[", vectors.size(), "]");
  finish(type, concat(type, "(", llvm::join(vectors, ", "), ")"));
}

void Accessor::returnHalves(ArrayRef<Expr> lanes) {
  std::vector<std::string> words;
  for (size_t first = 0; first < lanes.size(); first += 2) {
    std::string low = value(lanes[first]);
    std::string high = value(lanes[first + 1]);
    PackedHalf a = halves_.lookup(low);
    PackedHalf b = halves_.lookup(high);
    bool stillPacked = a.word == b.word && a.half == 0 && b.half == 1;
    words.push_back(stillPacked ? a.word : concat("toHalves(vec2(", low, ", ", high, "))"));
  }
  finish("uvec4", concat("uvec4(", llvm::join(words, ", "), ")"));
}

void Accessor::finish(llvm::StringRef type, llvm::StringRef result) {
  if (!result.empty()) body_ += concat("  return ", result, ";\n");
  shader_.addFunction(
      concat("\n", type, " ", name_, "(", llvm::join(parameters_, ", "), ") {\n", body_, "}\n"));
}

}  // namespace vkc
