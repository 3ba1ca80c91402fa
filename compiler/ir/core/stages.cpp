#include "compiler/ir/core/stages.h"

#include <algorithm>

#include "compiler/ir/core/rewrite.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

void addSymbols(const IntExpr& expr, std::vector<unsigned>& ids) {
  for (const IntExpr::Term& term : expr.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (atom->kind == Atom::Symbol) {
        const auto place = llvm::lower_bound(ids, atom->id);
        if (place == ids.end() || *place != atom->id) ids.insert(place, atom->id);
      }
      addSymbols(atom->a, ids);
      addSymbols(atom->b, ids);
    }
  }
}

/// What must have been computed before a node or a loop can run.
struct Needs {
  std::vector<const Node*> tensors;
  /// The values of symbols, which the runtime must have read too.
  std::vector<const Node*> sizes;

  void addSizes(const Function& function, ArrayRef<unsigned> symbols) {
    for (const unsigned id : symbols) {
      if (const Node* value = function.symbols[id].value) sizes.push_back(value);
    }
  }
  auto all() const { return llvm::concat<const Node* const>(tensors, sizes); }
};

std::vector<Needs> needsOfNodes(const Function& function) {
  std::vector<Needs> needs(function.nodes().size());
  for (const Node* node : function.nodes()) {
    llvm::append_range(needs[node->id].tensors, node->inputs());
    needs[node->id].addSizes(function, symbolsOf(*node));
  }
  return needs;
}

std::vector<int> findLoops(const Function& function, ArrayRef<Needs> needs) {
  std::vector<int> loops(function.nodes().size(), kNoLoop);
  for (const Node* node : function.nodes()) {
    const int loop = loopCarrying(function, *node);
    if (loop != kNoLoop) loops[node->id] = node->afterLoop ? function.loops[loop].parent : loop;
  }
  // The value of a symbol may come later in the order than a node that mentions it.
  for (bool changed = !function.loops.empty(); std::exchange(changed, false);) {
    for (const Node* node : function.nodes()) {
      for (const Node* other : needs[node->id].all()) {
        changed |= loops[other->id] > loops[node->id];
        loops[node->id] = std::max(loops[node->id], loops[other->id]);
      }
    }
  }
  return loops;
}

class Planner {
 public:
  explicit Planner(const Function& function)
      : function_(function),
        ofNode_(needsOfNodes(function)),
        ofLoop_(function.loops.size()),
        loopOf_(findLoops(function, ofNode_)),
        plan_{std::vector(function.nodes().size(), kUnplaced),
              std::vector<StageRange>(function.loops.size()), 0} {}

  Expected<StagePlan> run() {
    for (const Node* node : function_.nodes()) addToLoops(ofNode_[node->id], loopOf_[node->id]);
    for (const StateUpdate& update : function_.stateUpdates) {
      if (update.loop != kNoLoop) addToLoop({{update.value}}, update.loop, update.beforeLoop);
    }
    for (int id = 0; id < std::ssize(function_.loops); ++id) {
      const Loop& loop = function_.loops[id];
      Needs trips, again;
      trips.addSizes(function_, symbolsOf(loop.trips));
      if (loop.again) again.addSizes(function_, *loop.again);
      addToLoop(trips, id, /*isBefore=*/true);
      addToLoop(again, id, /*isBefore=*/false);
    }
    if (escaped_ != nullptr) return fail(describe(*escaped_), " is used outside its loop");
    fill(kNoLoop);
    if (llvm::is_contained(plan_.stageOf, kUnplaced) ||
        llvm::any_of(plan_.stagesOf, [](const StageRange& range) { return range.end == 0; })) {
      return fail("a symbol or a loop depends on itself");
    }
    return std::move(plan_);
  }

 private:
  static constexpr unsigned kUnplaced = ~0U;

  /// Has `loop` and the loops around it wait for what is computed outside them.
  void addToLoops(const Needs& needs, int loop) {
    for (const auto list : {&Needs::tensors, &Needs::sizes}) {
      for (const Node* node : needs.*list) {
        const int home = loopOf_[node->id];
        if (!encloses(function_, home, loop)) escaped_ = node;
        for (int each = loop; each > home; each = function_.loops[each].parent) {
          (ofLoop_[each].*list).push_back(node);
        }
      }
    }
  }

  void addToLoop(const Needs& needs, int loop, bool isBefore) {
    addToLoops(needs, loop);
    for (const Node* node : needs.all()) {
      if (isBefore && loopOf_[node->id] == loop) escaped_ = node;
    }
  }

  /// In the stage that is being filled, which is number `plan_.count`.
  bool areMet(const Needs& needs) const {
    const auto stageOf = [&](const Node* node) { return plan_.stageOf[node->id]; };
    return llvm::all_of(needs.tensors, [&](auto* node) { return stageOf(node) <= plan_.count; }) &&
           llvm::all_of(needs.sizes, [&](auto* node) { return stageOf(node) < plan_.count; });
  }

  bool isReady(const Node& node) const {
    const int loop = node.afterLoop ? loopCarrying(function_, node) : kNoLoop;
    return areMet(ofNode_[node.id]) && (loop == kNoLoop || plan_.stagesOf[loop].end != 0);
  }

  /// Adds the stages of a loop, or of the whole function.
  void fill(int loop) {
    for (bool isFirst = true;; isFirst = false) {
      bool isUsed = isFirst;
      for (const Node* node : function_.nodes()) {
        if (loopOf_[node->id] != loop || plan_.stageOf[node->id] != kUnplaced) continue;
        if (!isReady(*node)) continue;
        plan_.stageOf[node->id] = plan_.count;
        isUsed = true;
      }
      const bool followsLoop = llvm::any_of(
          plan_.stagesOf, [&](const StageRange& range) { return range.end == plan_.count; });
      if (!isUsed && !followsLoop) return;
      ++plan_.count;
      fillOneLoopIn(loop);
    }
  }

  void fillOneLoopIn(int parent) {
    for (int id = 0; id < std::ssize(function_.loops); ++id) {
      StageRange& range = plan_.stagesOf[id];
      if (function_.loops[id].parent != parent || range.end != 0 || !areMet(ofLoop_[id])) continue;
      range.first = plan_.count;
      fill(id);
      range.end = plan_.count;
      return;
    }
  }

  const Function& function_;
  const std::vector<Needs> ofNode_;
  std::vector<Needs> ofLoop_;
  const std::vector<int> loopOf_;
  const Node* escaped_ = nullptr;
  StagePlan plan_;
};

}  // namespace

std::vector<unsigned> symbolsOf(const IntExpr& expr) {
  std::vector<unsigned> ids;
  addSymbols(expr, ids);
  return ids;
}

std::vector<unsigned> symbolsOf(const Node& node) {
  std::vector<unsigned> ids = symbolsOf(node.needed);
  addSymbols(node.visibleKeys.value_or(0), ids);
  for (const IntExpr& extent : node.iterationSpace()) addSymbols(extent, ids);
  const auto visit = [&](const Expr& expr) {
    for (const IntExpr& index : expr->indices) addSymbols(index, ids);
  };
  for (const Expr& operand : node.operands) walk(operand, visit);
  if (node.result) walk(node.result, visit);
  return ids;
}

bool hasStages(const Function& function) {
  return !function.loops.empty() ||
         llvm::any_of(function.symbols, [](const Symbol& each) { return each.value != nullptr; });
}

bool encloses(const Function& function, int outer, int inner) {
  while (inner > outer) inner = function.loops[inner].parent;
  return inner == outer;
}

int loopCarrying(const Function& function, const Node& state) {
  if (state.primitive != Primitive::State || function.loops.empty()) return kNoLoop;
  for (const StateUpdate& update : function.stateUpdates) {
    if (update.state == state.index) return update.loop;
  }
  return kNoLoop;
}

std::vector<int> findLoops(const Function& function) {
  if (function.loops.empty()) return std::vector(function.nodes().size(), kNoLoop);
  return findLoops(function, needsOfNodes(function));
}

Expected<StagePlan> planStages(const Function& function) {
  if (!hasStages(function)) return StagePlan{std::vector<unsigned>(function.nodes().size())};
  return Planner(function).run();
}

int loopAt(const Function& function, unsigned stage) {
  for (int id = static_cast<int>(function.loops.size()); id-- > 0;) {
    const StageRange& range = function.loops[id].stages;
    if (range.first <= stage && stage < range.end) return id;
  }
  return kNoLoop;
}

unsigned lastStageOf(const Function& function) {
  unsigned last = 0;
  for (const Node* node : function.nodes()) last = std::max(last, node->stage);
  for (const Loop& loop : function.loops) last = std::max(last, loop.stages.end);
  return last;
}

void sortByStage(Function& function) {
  std::vector<Node*> order = function.nodes().vec();
  llvm::stable_sort(order, [](const Node* a, const Node* b) { return a->stage < b->stage; });
  function.setNodes(std::move(order));
}

}  // namespace vkc
