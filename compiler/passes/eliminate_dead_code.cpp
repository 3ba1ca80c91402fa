#include <utility>

#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

void eliminateDeadCode(Function& function) {
  // What a loop carries is live only if something reads it.
  const std::vector<StateUpdate> updates = function.stateUpdates;
  llvm::erase_if(function.stateUpdates, [](auto& update) { return update.loop != kNoLoop; });
  std::vector<const Node*> pending = std::as_const(function).roots();
  for (const Port& input : function.inputs) pending.push_back(input.node);

  std::vector<bool> live(function.nodes().size());
  std::vector<unsigned> readStates;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (live[node->id]) continue;
    live[node->id] = true;
    llvm::append_range(pending, node->inputs());
    if (node->primitive != Primitive::State || function.loops.empty()) continue;
    readStates.push_back(node->index);
    for (const StateUpdate& update : updates) {
      if (update.state == node->index) pending.push_back(update.value);
    }
  }

  function.stateUpdates = updates;
  llvm::erase_if(function.stateUpdates, [&](const StateUpdate& update) {
    return update.loop != kNoLoop && !llvm::is_contained(readStates, update.state);
  });
  std::vector<Node*> kept = function.nodes();
  llvm::erase_if(kept, [&](const Node* node) { return !live[node->id]; });
  function.setNodes(std::move(kept));
}

}  // namespace

Error eliminateDeadCode(Module& module, const PassOptions& /*options*/) {
  for (Function& function : module.functions) eliminateDeadCode(function);
  return Error::success();
}

}  // namespace vkc
