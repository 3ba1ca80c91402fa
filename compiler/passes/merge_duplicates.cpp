// Value numbering: each node is hashed once its loads refer to the nodes that are kept.
#include <bit>
#include <tuple>
#include <unordered_set>

#include "compiler/ir/core/rewrite.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

using llvm::hash_code;
using llvm::hash_combine;

/// Larger constants are the same only if they share their memory, so that weights are not read.
constexpr size_t kMaxComparedBytes = 16 << 10;
/// Every copy of a node carries its origins, so they must not grow with the number of duplicates.
constexpr size_t kMostOrigins = 32;

hash_code hashOf(const IntExpr& index) {
  hash_code hash = llvm::hash_value(index.offset());
  for (const IntExpr::Term& term : index.terms()) {
    hash = hash_combine(hash, term.coefficient);
    for (const AtomRef& atom : term.factors) {
      hash = hash_combine(hash, atom->kind, atom->id, hashOf(atom->a), hashOf(atom->b));
    }
  }
  return hash;
}

hash_code hashOf(ArrayRef<IntExpr> indices) {
  hash_code hash = 0;
  for (const IntExpr& index : indices) hash = hash_combine(hash, hashOf(index));
  return hash;
}

hash_code hashOf(const Expr& root) {
  llvm::SmallDenseMap<const ExprNode*, size_t, 16> hashes;
  walk(root, [&](const Expr& expr) {
    hash_code hash = hash_combine(expr->kind, expr->source, std::bit_cast<uint64_t>(expr->value),
                                  hashOf(expr->indices));
    for (const Expr& operand : expr->operands) hash = hash_combine(hash, hashes[operand.get()]);
    hashes[expr.get()] = hash;
  });
  return hashes[root.get()];
}

struct HashNode {
  size_t operator()(const Node* node) const {
    hash_code hash = hash_combine(node->primitive, node->index, hashOf(node->iterationSpace()));
    for (const Expr& operand : node->operands) hash = hash_combine(hash, hashOf(operand));
    if (node->result) return hash_combine(hash, hashOf(node->result));
    if (!node->data) return hash;
    ArrayRef<uint8_t> bytes = node->data.bytes();
    return bytes.size() <= kMaxComparedBytes ? hash_combine(hash, bytes)
                                             : hash_combine(hash, bytes.data());
  }
};

bool sameData(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() &&
         (a.bytes().data() == b.bytes().data() ||
          (a.bytes().size() <= kMaxComparedBytes && a.bytes() == b.bytes()));
}

struct SameNode {
  bool operator()(const Node* a, const Node* b) const {
    auto kind = [](const Node* n) {
      return std::tie(n->primitive, n->dtype, n->shape, n->inner, n->index, n->combiner,
                      n->normalizer, n->layout);
    };
    bool same = kind(a) == kind(b);
    forEachAttribute([&](const char*, auto member) { same &= a->*member == b->*member; });
    if (!same) return false;
    if (!a->isComputed()) return !a->data || sameData(a->data, b->data);
    return sameExpr(a->result, b->result) &&
           std::equal(a->operands.begin(), a->operands.end(), b->operands.begin(), sameExpr);
  }
};

void mergeDuplicates(Function& function) {
  std::unordered_set<Node*, HashNode, SameNode> distinct;
  std::vector<Node*> keptFor = function.nodes();
  std::vector<Node*> kept;
  for (Node* node : function.nodes()) {
    node->updateExprs([&](const Expr& root) {
      return rewrite(root, [&](const Expr& expr) {
        if (expr->source == nullptr || keptFor[expr->source->id] == expr->source) return Expr();
        return load(keptFor[expr->source->id], expr->indices, expr->operands);
      });
    });
    // A node that has a place is there to fill it.
    Node* first = node->placement.space == Placement::None ? *distinct.insert(node).first : node;
    keptFor[node->id] = first;
    if (first == node) {
      kept.push_back(node);
    } else if (first->origins.size() < kMostOrigins) {
      first->origins = joinOrigins(*node, *first);
    }
  }
  for (Node** root : function.roots()) *root = keptFor[(*root)->id];
  llvm::DenseSet<const Node*> checked;
  llvm::erase_if(function.checks,
                 [&](const Check& check) { return !checked.insert(check.fault).second; });
  function.setNodes(std::move(kept));
}

}  // namespace

Error mergeDuplicates(Module& module, const PassOptions& /*options*/) {
  for (Function& function : module.functions) mergeDuplicates(function);
  return Error::success();
}

}  // namespace vkc
