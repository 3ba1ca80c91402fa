// A node is fixed if it depends on no input, state or symbol. A fixed node is either folded, or
// left for the GPU because it is smaller or as cheap as an expression: a broadcast, a view, a
// dequantised weight, an arange. A node that is folded may read through any of those.
#include <algorithm>

#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/stages.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// A view of more elements is left for fusion, so that a weight is copied once, when it is packed.
constexpr double kMaxViewElements = 4096;
/// A table that takes real work, such as that of a rotary embedding, may add this to the weights.
constexpr double kMaxTableBytes = 256 << 10;
/// The most points that are evaluated to fold one node.
constexpr double kMaxWork = 0x1p33;
/// The largest value that is made in passing, unless it is made from weights as large.
constexpr double kMaxPassingElements = 0x1p26;
/// Values made in passing are kept for later users up to this size.
constexpr int64_t kMaxKeptElements = 1 << 16;

double bytesOf(const Node& node) { return pointsOf(node.shape) * bitWidth(node.dtype) / 8; }

bool anySubexpression(const Node& node, llvm::function_ref<bool(const Expr&)> test) {
  bool found = false;
  auto visit = [&](const Expr& expr) { found = found || test(expr); };
  for (const Expr& operand : node.operands) walk(operand, visit);
  walk(node.result, visit);
  return found;
}

bool takesRealWork(const Node& node) {
  return node.primitive != Primitive::Map || anySubexpression(node, [](const Expr& expr) {
           return hasTrait(expr->kind, OpTrait::Elementary);
         });
}

class Folder {
 public:
  explicit Folder(Function& function) : function_(function), facts_(function.nodes().size()) {
    for (const Node* node : function.nodes()) {
      std::vector<Node*> inputs = node->inputs();
      for (const Node* input : inputs) ++facts_[input->id].readers;
      facts_[node->id].fixed =
          node->primitive == Primitive::Constant ||
          (node->isComputed() && symbolsOf(*node).empty() &&
           llvm::all_of(inputs, [&](const Node* input) { return facts_[input->id].fixed; }));
      if (node->primitive == Primitive::Scatter) {
        facts_[node->operands[0]->source->id].overwritten = true;
      }
    }
    for (Node** root : function.roots()) {
      ++facts_[(*root)->id].readers;
      facts_[(*root)->id].readInRun = true;
    }
    for (const Node* node : llvm::reverse(function.nodes())) {
      const Facts& facts = facts_[node->id];
      if (facts.fixed && !(facts.readInRun && isView(*node))) continue;
      for (const Node* input : node->inputs()) facts_[input->id].readInRun = true;
    }
  }

  Error run() {
    for (Node* node : function_.nodes()) {
      inlineScalars(*node);
      if (facts_[node->id].fixed) foldIfItPays(*node);
    }
    auto isDecided = [](const Check& check) { return static_cast<bool>(check.fault->data); };
    for (const Check& check : function_.checks) {
      if (isDecided(check) && check.fault->data.get(0) != 0) return fail(check.message);
    }
    llvm::erase_if(function_.checks, isDecided);
    return Error::success();
  }

 private:
  struct Facts {
    bool fixed = false;
    /// The GPU will read it whatever is folded, so folding its users frees none of its bytes.
    bool readInRun = false;
    bool overwritten = false;
    /// Its users that are not folded, and the roots that refer to it.
    unsigned readers = 0;
    /// The bytes of weights that folding a user may free.
    double freedBytes = 0;
    /// The points to evaluate to have its value.
    double work = 0;
  };

  /// The builder makes a literal of a load from a constant of one element.
  static void inlineScalars(Node& node) {
    node.updateExprs([](const Expr& root) {
      return rewrite(root, [](const Expr& expr) {
        const Node* source = expr->source;
        bool isScalar = source != nullptr && source->data && source->data.elementCount() == 1;
        return isScalar ? load(expr->source, expr->indices, expr->operands) : Expr();
      });
    });
  }

  void foldIfItPays(Node& node) {
    Facts& facts = facts_[node.id];
    const double elements = pointsOf(node.shape);
    double freed = node.isComputed() ? 0 : bytesOf(node);
    if (node.isComputed()) facts.work = pointsOf(node.iterationSpace());
    for (const Node* input : node.inputs()) {
      freed += facts_[input->id].freedBytes;
      facts.work += facts_[input->id].work;
    }
    if (elements > std::max(kMaxPassingElements, 2 * freed)) facts.work += kMaxWork;

    // A scatter needs a tensor to overwrite, which a literal is not.
    if (node.isComputed() && facts.work <= kMaxWork && !(facts.overwritten && elements == 1)) {
      double allowance = takesRealWork(node) ? kMaxTableBytes : 0;
      bool pays = elements == 1 || (bytesOf(node) <= std::max(freed, allowance) && elements != 0 &&
                                    !(isView(node) && elements > kMaxViewElements));
      if (pays) {
        fold(node);
        facts.work = 0;
        freed = bytesOf(node);
      }
    }
    facts.freedBytes = facts.readInRun ? 0 : std::min(freed, bytesOf(node));
  }

  void fold(Node& node) {
    Node constant = makeConstant(evaluate(node));
    for (Node* input : node.inputs()) {
      if (--facts_[input->id].readers == 0) input->data = {};
    }
    constant.origins = std::move(node.origins);
    constant.id = node.id;
    node = std::move(constant);
  }

  /// Evaluates the unfolded nodes that `root` depends on, and then `root`.
  Tensor evaluate(const Node& root) {
    std::vector<const Node*> needed = {&root};
    for (size_t i = 0; i < needed.size(); ++i) {
      for (const Node* input : needed[i]->inputs()) {
        if (input->isComputed() && values_.try_emplace(input).second) needed.push_back(input);
      }
    }
    llvm::sort(needed, [](const Node* a, const Node* b) { return a->id < b->id; });
    auto valueOf = [&](const Node& node) { return node.data ? node.data : values_.lookup(&node); };
    needed.pop_back();
    for (const Node* node : needed) values_[node] = evaluateNode(*node, valueOf);
    Tensor result = evaluateNode(root, valueOf);
    for (const Node* node : needed) {
      if (values_[node].elementCount() > kMaxKeptElements) values_.erase(node);
    }
    return result;
  }

  Function& function_;
  std::vector<Facts> facts_;
  llvm::DenseMap<const Node*, Tensor> values_;
};

}  // namespace

Error foldConstants(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) {
    if (Error error = Folder(function).run()) return error;
  }
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
