// Up to here every tensor is a value. This pass decides which of them live in memory that means
// something: the app's outputs, the state, and the tensor that a scatter overwrites.
#include <utility>

#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/core/stages.h"
#include "compiler/passes/helpers/scatters.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

using Users = std::vector<std::vector<Node*>>;

bool reads(const Expr& root, const Node* source) {
  return llvm::any_of(loadsOf(root), [&](const Expr& load) { return load->source == source; });
}

/// A result that is a mere copy need not be made, if its source can be written in its place.
void skipCopies(Function& function) {
  for (Node** root : function.roots()) {
    while (isCopy(**root) && (*root)->result->source->isComputed()) *root = (*root)->result->source;
  }
}

/// A Map that gives each element of a state its next value from its last, as a running average or a
/// recurrence does, becomes a scatter to every element. So it needs no second tensor and no copy.
void updateStatesInPlace(Function& function) {
  const Users users = function.users();
  for (const StateUpdate& update : function.stateUpdates) {
    Node& node = *update.value;
    if (node.primitive != Primitive::Map || node.shape.empty()) continue;
    std::vector<Expr> own = loadsOf(node.result);
    llvm::erase_if(own, [&](const Expr& load) {
      return load->source->primitive != Primitive::State || load->source->index != update.state;
    });
    if (own.size() != 1 || own[0]->indices != coordinatesOf(node.shape)) continue;
    Node* old = own[0]->source;
    if (users[old->id].back() != &node || old->dtype != node.dtype) continue;
    const auto isOldOrNew = [&](Node** root) { return *root == old || *root == &node; };
    if (llvm::count_if(function.roots(), isOldOrNew) > 1) continue;

    const Indices each = coordinatesOf(node.shape, node.rank());
    const Expr current = accumulator(own[0]->type);
    const Expr next = rewrite(reindex(node.result, each), [&](const Expr& expr) {
      return expr->source == old ? current : Expr();
    });
    node.primitive = Primitive::Scatter;
    node.inner = node.shape;
    node.operands = {load(old, each), next};
    node.result = current;
    node.unique = true;
  }
}

/// Gives each scatter a tensor that nothing needs afterwards.
void protectScatterBases(Function& function) {
  Users users = function.users();
  llvm::DenseSet<const Node*> roots;
  for (Node** root : function.roots()) roots.insert(*root);
  // State may be overwritten only on the way to its next value.
  auto updatesState = [&](const Node* scatter, unsigned state) {
    return llvm::any_of(function.stateUpdates, [&](const StateUpdate& update) {
      const Node* node = update.value;
      while (node != scatter && node->primitive == Primitive::Scatter) node = baseOf(*node);
      return update.state == state && !update.beforeLoop && node == scatter;
    });
  };

  // Backward, since a copy cuts the scatters before it off from the state's next value.
  const std::vector<Node*> original = function.nodes().vec();
  for (Node* node : llvm::reverse(original)) {
    if (node->primitive != Primitive::Scatter) continue;
    const Expr destination = node->operands[0];
    Node* base = destination->source;
    bool writable = base->isComputed() ||
                    (base->primitive == Primitive::State && updatesState(node, base->index));
    // The next trip of a loop would find it changed.
    writable &= loopAt(function, base->stage) == loopAt(function, node->stage);
    bool readsOwnMemory =
        reads(node->operands[1], base) ||
        llvm::any_of(destination->operands, [&](auto& e) { return reads(e, base); });
    if (writable && !readsOwnMemory && !roots.contains(base) && users[base->id].back() == node &&
        base->dtype == node->dtype) {
      continue;
    }
    Node* copy = addCopy(function, base);
    copy->dtype = node->dtype;
    copy->origins = node->origins;
    copy->stage = node->stage;
    copy->needed = node->needed;
    node->operands[0] = load(copy, destination->indices, destination->operands);
  }
  function.sortNodes();
}

/// Whether it is the old value of a state that an update may overwrite.
bool isHeld(const Node& node) { return node.primitive == Primitive::State && !node.afterLoop; }

/// The last stage in which an update can be written.
unsigned stageOf(const StateUpdate& update, const Function& function) {
  if (update.loop == kNoLoop) return lastStageOf(function);
  const StageRange& stages = function.loops[update.loop].stages;
  return (update.beforeLoop ? stages.first : stages.end) - 1;
}

void bindStateUpdates(Function& function, const Module& module) {
  Users users = function.users();
  std::vector<unsigned> lastRead(module.states.size());
  for (Node* node : function.nodes()) {
    if (node->primitive != Primitive::State) continue;
    node->placement = {Placement::State, node->index};
    if (node->afterLoop) continue;
    for (Node* user : users[node->id]) {
      lastRead[node->index] = std::max(lastRead[node->index], user->id);
    }
  }

  for (const StateUpdate& update : function.stateUpdates) {
    if (isHeld(*update.value)) lastRead[update.value->index] = UINT_MAX;
  }
  const std::vector<const Node*> roots = std::as_const(function).roots();

  std::vector<StateUpdate*> copied;
  for (StateUpdate& update : function.stateUpdates) {
    Node* start = chainStart(update.value);
    bool own = start->primitive == Primitive::State && start->index == update.state;
    const unsigned stage = stageOf(update, function);
    // A loop overwrites its first value, so nothing else may want that.
    bool isLastUse = update.beforeLoop
                         ? users[update.value->id].empty() && llvm::count(roots, update.value) == 1
                         : start->id > lastRead[update.state];
    bool free = start->isComputed() && start->placement.space == Placement::None && isLastUse &&
                loopAt(function, start->stage) == loopAt(function, stage) &&
                update.value->dtype == module.states[update.state].dtype;
    if (!own && !free) {
      // Another state may be overwritten too, so its old value is set aside first.
      if (isHeld(*update.value) && !update.beforeLoop) {
        update.value = addCopy(function, update.value);
        update.value->stage = stage;
      }
      copied.push_back(&update);
      continue;
    }
    for (Node* node = update.value; node != start; node = baseOf(*node)) {
      node->placement = {Placement::State, update.state};
    }
    start->placement = {Placement::State, update.state};
  }
  for (StateUpdate* update : copied) {
    update->value = addCopy(function, update->value);
    update->value->stage = stageOf(*update, function);
    const DType stored = module.states[update->state].dtype;
    const bool isNarrow = stored == DType::F16 || stored == DType::I8;
    update->value->dtype = isNarrow ? stored : dtypeOf(scalarTypeOf(stored));
    update->value->placement = {Placement::State, update->state};
  }
}

/// The app's memory is write-only, so a result that is also read needs a second node. They go right
/// after the first, before anything can overwrite what it reads.
void bindOutputs(Function& function) {
  Users users = function.users();
  llvm::DenseSet<const Node*> updates;
  for (const StateUpdate& update : function.stateUpdates) updates.insert(update.value);
  std::vector<Node*> original = function.nodes().vec();
  std::vector<std::vector<Node*>> followers(original.size());

  auto bind = [&](Node*& node, Placement placement) {
    bool taken = !users[node->id].empty() || updates.contains(node) ||
                 node->placement.space != Placement::None;
    if (taken || !node->isComputed() || node->primitive == Primitive::Scatter) {
      // Doing light work twice, side by side, is quicker than waiting to copy it.
      bool light = node->primitive == Primitive::Map || node->primitive == Primitive::Normalize;
      unsigned leader = node->id;
      node = light ? function.add(*node) : addCopy(function, node);
      followers[leader].push_back(node);
    }
    node->placement = placement;
  };
  for (const auto& output : llvm::enumerate(function.outputs)) {
    bind(output.value().node, {Placement::Output, static_cast<unsigned>(output.index())});
  }
  for (const auto& check : llvm::enumerate(function.checks)) {
    bind(check.value().fault, {Placement::Check, static_cast<unsigned>(check.index())});
  }
  for (unsigned id = 0; id < function.symbols.size(); ++id) {
    Node*& value = function.symbols[id].value;
    if (value != nullptr) bind(value, {Placement::Readback, id});
  }

  std::vector<Node*> order;
  for (Node* node : original) {
    order.push_back(node);
    llvm::append_range(order, followers[node->id]);
  }
  function.setNodes(std::move(order));
}

/// Tensors of one buffer can share a binding, but each input has a buffer of its own. A node that
/// reads more of them than it can bind reads copies instead.
void limitInputBindings(Function& function, const Limits& limits) {
  llvm::DenseMap<Node*, Node*> copies;
  for (Node* node : function.nodes().vec()) {
    std::vector<Node*> inputs;
    llvm::SmallDenseSet<int, 4> buffers;
    for (Node* input : node->inputs()) {
      if (input->primitive == Primitive::Input) {
        inputs.push_back(input);
      } else {
        buffers.insert(input->primitive == Primitive::Constant ? -1 : input->placement.space);
      }
    }
    while (!inputs.empty() && 1 + inputs.size() + buffers.size() > limits.storageBuffers) {
      Node*& copy = copies[inputs.back()];
      if (!copy) copy = addCopy(function, inputs.back());
      node->updateExprs([&](const Expr& root) { return redirect(root, inputs.back(), copy); });
      inputs.pop_back();
      buffers.insert(Placement::None);
    }
  }
  function.sortNodes();
}

}  // namespace

Error bindResults(Module& module, const PassOptions& options) {
  for (Function& function : module.functions) skipCopies(function);
  if (Error error = eliminateDeadCode(module, options)) return error;
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (node->primitive == Primitive::Input) node->placement = {Placement::Input, node->index};
    }
    updateStatesInPlace(function);
    protectScatterBases(function);
    bindOutputs(function);
    bindStateUpdates(function, module);
    limitInputBindings(function, options.target.limits);
    sortByStage(function);
  }
  return Error::success();
}

}  // namespace vkc
