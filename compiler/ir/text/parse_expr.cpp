#include "compiler/ir/text/parse_expr.h"

#include <cmath>

#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/text/text_names.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace vkc {
namespace {

using llvm::StringRef;

constexpr unsigned kMaxNesting = 2 * kMaxExprDepth;
constexpr unsigned kMaxIndexAtoms = 1024;
/// Indices stay so far inside 64 bits that the simplifier cannot overflow.
constexpr int64_t kMaxIndex = int64_t{1} << 40;

/// A bound on each partial sum, which range() is not: its terms may cancel.
double magnitudeOf(const IntExpr& index) {
  auto total = static_cast<double>(std::abs(index.offset()));
  for (const IntExpr::Term& term : index.terms()) {
    auto product = static_cast<double>(std::abs(term.coefficient));
    for (const AtomRef& atom : term.factors) {
      product *= static_cast<double>(std::max(-atom->range.min, atom->range.max));
    }
    total += product;
  }
  return total;
}

class ExprParser {
 public:
  ExprParser(Lexer& lexer, const TextScope& scope) : lexer_(lexer), scope_(scope) {}

  Expr root() {
    while (lexer_.accept("let")) {
      std::string name = lexer_.name('$');
      lexer_.expect("=");
      Expr value = expr();
      bound_[name] = value;
      lexer_.expect("in");
    }
    return expr();
  }

  IntExpr index() {
    llvm::SaveAndRestore<unsigned> nested(nesting_, deeper());
    IntExpr sum = indexProduct(lexer_.accept("-") ? -1 : 1);
    while (lexer_.peek() == "+" || lexer_.peek() == "-") {
      StringRef sign = lexer_.take();
      sum = sum + indexProduct(sign == "-" ? -1 : 1);
      limitIndex(sign, sum.size(), magnitudeOf(sum));
    }
    return sum;
  }

 private:
  unsigned deeper() const {
    if (nesting_ == kMaxNesting) {
      Lexer::reject(lexer_.peek(), "the nesting is over the limit of ", kMaxNesting);
    }
    return nesting_ + 1;
  }

  static void limitIndex(StringRef where, size_t atoms, double magnitude) {
    if (atoms > kMaxIndexAtoms) {
      Lexer::reject(where, "the index is over the limit of ", kMaxIndexAtoms, " terms");
    }
    if (magnitude > kMaxIndex) Lexer::reject(where, "the index may be over the limit of 2^40");
  }

  IntExpr indexProduct(IntExpr product) {
    do {
      StringRef where = lexer_.peek();
      IntExpr factor = indexFactor();
      size_t atoms = product.size() * (factor.terms().size() + 1) +
                     factor.size() * (product.terms().size() + 1);
      limitIndex(where, atoms, magnitudeOf(product) * magnitudeOf(factor));
      product = product * factor;
    } while (lexer_.accept("*"));
    return product;
  }

  IntExpr indexFactor() {
    StringRef word = lexer_.peek();
    if (!word.empty() && llvm::isDigit(word.front())) return lexer_.integer(0, kMaxIndex);
    if (lexer_.accept("(")) return closed(index());
    if (lexer_.accept("lookup")) return lookup(word);
    using Function = IntExpr (*)(const IntExpr&, const IntExpr&);
    for (auto [name, function] : {std::pair<StringRef, Function>{"div", floorDiv},
                                  {"mod", mod},
                                  {"min", min},
                                  {"max", max}}) {
      if (!lexer_.accept(name)) continue;
      lexer_.expect("(");
      IntExpr a = index();
      lexer_.expect(",");
      return function(a, closed(index()));
    }
    unsigned id = 0;
    if (word.size() < 2 || !StringRef("ds").contains(word.front()) ||
        word.drop_front().getAsInteger(10, id)) {
      lexer_.expected("an index");
    }
    if (id >= (word.front() == 'd' ? scope_.space.size() : scope_.symbols.size())) {
      Lexer::reject(word, "there is no ", word, " here");
    }
    lexer_.take();
    return word.front() == 'd' ? IntExpr::coordinate(id, scope_.space[id])
                               : IntExpr::symbol(id, scope_.symbols[id].range);
  }

  IntExpr lookup(StringRef where) {
    if (lookups_ == nullptr) Lexer::reject(where, "a lookup cannot be used here");
    lexer_.expect("(");
    Expr value = expr();
    if (value->type != ScalarType::Int) Lexer::reject(where, "a lookup needs an integer");
    lexer_.expect(",");
    IntExpr extent = closed(index());
    if (extent.axes() != 0 || extent.hasLookups()) {
      Lexer::reject(where, "a lookup's extent may hold only symbols");
    }
    auto found = llvm::find_if(*lookups_, [&](const Expr& seen) { return sameExpr(seen, value); });
    auto operand = static_cast<unsigned>(found - lookups_->begin());
    if (found == lookups_->end()) lookups_->push_back(value);
    return IntExpr::lookup(operand, extent);
  }

  template <typename Value>
  Value closed(Value value) {
    lexer_.expect(")");
    return value;
  }

  Expr expr(unsigned leastPrecedence = 0) {
    llvm::SaveAndRestore<unsigned> nested(nesting_, deeper());
    StringRef where = lexer_.peek();
    for (Expr left = primary();;) {
      if (left->depth > kMaxExprDepth) {
        Lexer::reject(where, "the expression's depth is over the limit of ", kMaxExprDepth);
      }
      const auto* op = llvm::find_if(kInfixOps, [&](auto& op) { return op.sign == lexer_.peek(); });
      if (op == kInfixOps.end() || op->precedence < leastPrecedence) return left;
      where = lexer_.take();
      left = applyChecked(where, op->kind, {left, expr(op->precedence + 1)});
    }
  }

  static Expr applyChecked(StringRef where, ExprKind op, std::vector<Expr> operands) {
    const ScalarOpInfo& info = infoOf(op);
    if (operands.size() != info.operandCount) {
      Lexer::reject(where, info.name, " takes ", info.operandCount, " operands");
    }
    ScalarType first = operands.front()->type;
    ScalarType last = operands.back()->type;
    if (first != last || !info.accepts(first)) {
      Lexer::reject(where, info.name, " cannot take ", nameOf(dtypeOf(first)),
                    first != last ? concat(" and ", nameOf(dtypeOf(last))) : "");
    }
    return apply(op, std::move(operands));
  }

  Expr number() {
    Lexer ahead = lexer_;
    ahead.accept("-");
    if (llvm::all_of(ahead.peek(), llvm::isDigit)) {
      return indexValue(lexer_.integer(INT64_MIN, INT64_MAX));
    }
    return floatLiteral(lexer_.real());
  }

  /// A load, index(i), nonneg(i) or in_range(i, extent).
  Expr indexed() {
    std::vector<Expr> lookups;
    llvm::SaveAndRestore<std::vector<Expr>*> collecting(lookups_, &lookups);
    Indices indices;
    auto addIndex = [&] { indices.push_back(index()); };
    StringRef word = lexer_.peek();
    if (word.front() != '%') {
      lexer_.take();
      lexer_.list("(", ")", addIndex);
      size_t wanted = word == "in_range" ? 2 : 1;
      if (indices.size() != wanted) Lexer::reject(word, word, " takes ", wanted, " operands");
      if (word == "index") return indexValue(indices[0], lookups);
      Expr test = nonNegative(indices[0], lookups);
      if (word == "nonneg") return test;
      return apply(ExprKind::And, {test, nonNegative(indices[1] - 1 - indices[0], lookups)});
    }
    Node* source = parseNodeName(lexer_, scope_.nodes);
    if (lexer_.peek() != "[") {
      if (!scope_.space.take_front(source->rank()).equals(source->shape)) {
        Lexer::reject(word, word, " has another shape, so it needs indices");
      }
      return loadInPlace(source);
    }
    lexer_.list("[", "]", addIndex);
    if (indices.size() != source->rank()) {
      Lexer::reject(word, word, " needs ", source->rank(), " indices");
    }
    return load(source, std::move(indices), lookups);
  }

  Expr call() {
    std::optional<ExprKind> op = parseScalarOp(lexer_.peek());
    if (!op && lexer_.peek() != "select") lexer_.expected("an expression");
    StringRef word = lexer_.take();
    std::vector<Expr> operands;
    lexer_.list("(", ")", [&] { operands.push_back(expr()); });
    if (op) return applyChecked(word, *op, std::move(operands));
    if (operands.size() != 3 || operands[0]->type != ScalarType::Bool ||
        operands[1]->type != operands[2]->type) {
      Lexer::reject(word, "select takes a bool and two values of one type");
    }
    return select(operands[0], operands[1], operands[2]);
  }

  Expr primary() {
    StringRef word = lexer_.peek();
    if (word.empty()) lexer_.expected("an expression");
    if (lexer_.accept("(")) return closed(expr());
    if (lexer_.accept("true") || lexer_.accept("false")) return boolLiteral(word == "true");
    if (llvm::isDigit(word.front()) || word == "-" || word == "inf" || word == "nan") {
      return number();
    }
    if (word.front() == '%' || word == "index" || word == "nonneg" || word == "in_range") {
      return indexed();
    }
    if (word.front() == '$') {
      Expr value = bound_.lookup(lexer_.name('$'));
      if (!value) Lexer::reject(word, word, " is not defined");
      return value;
    }
    if (!lexer_.accept("acc")) return call();
    if (!scope_.accumulator) Lexer::reject(word, "there is no accumulator here");
    if (!lexer_.accept("[")) return accumulator(*scope_.accumulator);
    const unsigned number = lexer_.count();
    lexer_.expect("]");
    return accumulator(*scope_.accumulator, number);
  }

  Lexer& lexer_;
  const TextScope& scope_;
  llvm::StringMap<Expr> bound_;
  /// Those of the innermost expression that holds indices.
  std::vector<Expr>* lookups_ = nullptr;
  unsigned nesting_ = 0;
};

}  // namespace

Expr parseExpr(Lexer& lexer, const TextScope& scope) { return ExprParser(lexer, scope).root(); }

IntExpr parseIndex(Lexer& lexer, const TextScope& scope) {
  return ExprParser(lexer, scope).index();
}

Node* parseNodeName(Lexer& lexer, const llvm::StringMap<Node*>& nodes) {
  StringRef word = lexer.peek();
  Node* node = nodes.lookup(lexer.name('%'));
  if (node == nullptr) Lexer::reject(word, word, " is not defined");
  return node;
}

}  // namespace vkc
