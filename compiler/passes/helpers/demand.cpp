#include "compiler/passes/helpers/demand.h"

#include <optional>

#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/stages.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Each is 0 or 1, and a value is read only if all are 1.
using Guards = std::vector<IntExpr>;

/// Keeps in `known` what also guards one more use.
void meet(std::optional<Guards>& known, const Guards& use) {
  if (!known) known = use;
  llvm::erase_if(*known, [&](const IntExpr& guard) { return !llvm::is_contained(use, guard); });
}

Guards joined(Guards guards, const IntExpr& more) {
  if (!llvm::is_contained(guards, more)) guards.push_back(more);
  return guards;
}

/// 1 where a Select takes its first side, if the symbols alone decide that.
std::optional<IntExpr> choiceOf(const Expr& expr) {
  if (expr->kind != ExprKind::Select) return std::nullopt;
  const Expr& test = expr->operands[0];
  if (test->kind != ExprKind::NonNegative || test->axes != 0 || !test->operands.empty()) {
    return std::nullopt;
  }
  return min(max(test->indices[0] + 1, 0), 1);
}

/// Calls `visit` for each load of a node that runs under `guards`.
void forEachRead(const Node& node, const Guards& guards,
                 llvm::function_ref<void(const Node&, const Guards&)> visit) {
  const auto follow = [&](const Expr& root) {
    std::vector<Expr> parts;
    walk(root, [&](const Expr& expr) { parts.push_back(expr); });
    llvm::DenseMap<const ExprNode*, std::optional<Guards>> reached = {{root.get(), guards}};
    for (const Expr& expr : llvm::reverse(parts)) {
      const Guards own = *reached[expr.get()];
      if (expr->source != nullptr) visit(*expr->source, own);
      const std::optional<IntExpr> choice = choiceOf(expr);
      for (size_t i = 0; i < expr->operands.size(); ++i) {
        meet(reached[expr->operands[i].get()],
             !choice || i == 0 ? own : joined(own, i == 1 ? *choice : 1 - *choice));
      }
    }
  };
  llvm::for_each(node.operands, follow);
  if (node.result) follow(node.result);
}

class DemandFinder {
 public:
  explicit DemandFinder(const Function& function)
      : function_(function), loopOf_(findLoops(function)), guards_(function.nodes().size()) {}

  std::vector<IntExpr> run() {
    for (const Port& output : function_.outputs) needAlways(*output.node);
    for (const Check& check : function_.checks) needAlways(*check.fault);
    for (const Symbol& symbol : function_.symbols) {
      if (symbol.value != nullptr) needAlways(*symbol.value);
    }
    needUpdatesOf(kNoLoop, {});

    std::vector<Node*> order = function_.nodes().vec();
    const std::vector<unsigned> stageOf = llvm::cantFail(planStages(function_)).stageOf;
    llvm::stable_sort(order, [&](auto* a, auto* b) { return stageOf[a->id] < stageOf[b->id]; });
    std::vector<IntExpr> demand(order.size(), 1);
    for (const Node* node : llvm::reverse(order)) {
      Guards guards = guards_[node->id].value_or(Guards());
      llvm::erase_if(guards, [&](const IntExpr& guard) { return !isKnownTo(*node, guard); });
      demand[node->id] = elementCount(guards);
      forEachRead(*node, guards,
                  [&](const Node& source, const Guards& use) { meet(guards_[source.id], use); });
      // A loop runs whole or not at all.
      if (node->afterLoop) needUpdatesOf(loopCarrying(function_, *node), guards);
    }
    return demand;
  }

 private:
  void needAlways(const Node& node) {
    guards_[node.id] = Guards();
    for (int loop = loopOf_[node.id]; loop != kNoLoop; loop = function_.loops[loop].parent) {
      needUpdatesOf(loop, {});
    }
  }

  void needUpdatesOf(int loop, const Guards& guards) {
    for (const StateUpdate& update : function_.stateUpdates) {
      if (update.loop == loop) meet(guards_[update.value->id], guards);
    }
  }

  /// What runs before a loop cannot wait for a symbol that is computed in it.
  bool isKnownTo(const Node& node, const IntExpr& guard) const {
    return llvm::all_of(symbolsOf(guard), [&](unsigned id) {
      const Node* value = function_.symbols[id].value;
      return value == nullptr || encloses(function_, loopOf_[value->id], loopOf_[node.id]);
    });
  }

  const Function& function_;
  const std::vector<int> loopOf_;
  std::vector<std::optional<Guards>> guards_;
};

}  // namespace

bool readsOnOneSide(const Node& user, const Node& source) {
  std::optional<Guards> common;
  forEachRead(user, {}, [&](const Node& read, const Guards& use) {
    if (&read == &source) meet(common, use);
  });
  return common && !common->empty();
}

std::vector<IntExpr> findDemand(const Function& function) {
  if (function.symbols.empty()) return std::vector<IntExpr>(function.nodes().size(), 1);
  return DemandFinder(function).run();
}

}  // namespace vkc
