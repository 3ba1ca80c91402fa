#include "compiler/ir/core/signature.h"

#include <bit>

#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// One word for several values, each below 256 but for the first.
template <typename... Values>
int64_t wordOf(Values... values) {
  int64_t word = 0;
  ((word = word << 8 | static_cast<int64_t>(values)), ...);
  return word;
}

}  // namespace

void Signature::read(const Node& node) {
  words_.clear();
  inputs_.clear();
  written_.clear();
  words_.push_back(
      wordOf(node.operands.size(), node.primitive, node.dtype, node.combiner, node.normalizer));
  add(node.shape);
  if (node.primitive > Primitive::Map) {
    add(node.inner);
    const auto addAttribute = llvm::makeVisitor(
        [&](double number) { words_.push_back(std::bit_cast<int64_t>(number)); },
        [&](const std::vector<unsigned>& list) { add(Indices(list.begin(), list.end())); },
        [&](const std::optional<IntExpr>& index) {
          add(index ? ArrayRef(*index) : ArrayRef<IntExpr>());
        });
    forEachAttribute([&](const char*, auto member) { addAttribute(node.*member); });
    for (const Expr& operand : node.operands) add(operand);
  }
  if (node.result) add(node.result);
}

void Signature::addDecisions(const Node& node) {
  const auto addLayout = [&](const Node* tensor) {
    const Layout layout = tensor->layout.value_or(Layout());
    words_.push_back(wordOf(layout.block, tensor->layout.has_value(), layout.storage,
                            layout.packedAxis, std::min(tensor->primitive, Primitive::Map)));
    if (layout.narrow) words_.push_back(-1 - wordOf(*layout.narrow));
  };
  addLayout(&node);
  llvm::for_each(inputs_, addLayout);
  words_.push_back(wordOf(node.maskOperands, node.maskResult, node.placement.space));
  for (const KernelChoice& choice : node.kernel.choices) llvm::append_range(words_, choice.name());
}

llvm::StringRef Signature::key() const {
  return {reinterpret_cast<const char*>(words_.data()), words_.size_in_bytes()};
}

void Signature::add(const IntExpr& index) {
  words_.push_back(index.offset());
  for (const IntExpr::Term& term : index.terms()) {
    for (const AtomRef& atom : term.factors) {
      words_.push_back(wordOf(atom->id + 1, atom->kind, &atom == &term.factors.back()));
      if (atom->kind == Atom::Symbol) words_.append({atom->range.min, atom->range.max});
      if (atom->kind >= Atom::Lookup) add(atom->a);
      if (!atom->isLeaf()) add(atom->b);
    }
    words_.push_back(term.coefficient);
  }
  words_.push_back(0);
}

void Signature::add(ArrayRef<IntExpr> indices) {
  words_.push_back(std::ssize(indices));
  for (const IntExpr& index : indices) add(index);
}

void Signature::addSource(Node* source) {
  const auto* found = llvm::find(inputs_, source);
  words_.push_back(
      wordOf(found - inputs_.begin(), source->dtype, source->primitive == Primitive::Constant));
  if (found != inputs_.end()) return;
  inputs_.push_back(source);
  add(source->shape);
}

void Signature::add(const Expr& expr) {
  if (!expr->operands.empty()) {
    auto [first, isNew] = written_.try_emplace(expr.get(), words_.size());
    if (!isNew) {
      words_.push_back(-first->second);
      return;
    }
  }
  words_.push_back(wordOf(expr->operands.size(), expr->kind, expr->type, expr->indices.size()));
  if (expr->kind == ExprKind::Literal || expr->kind == ExprKind::Accumulator) {
    words_.push_back(std::bit_cast<int64_t>(expr->value));
  }
  if (expr->source != nullptr) addSource(expr->source);
  for (const IntExpr& index : expr->indices) add(index);
  for (const Expr& operand : expr->operands) add(operand);
}

}  // namespace vkc
