// Uses the fewest waves that the dependences allow. Within that, a node runs as late as it can, so
// that its result is not kept waiting, unless running it frees more memory than it takes.
// Each stage has waves of its own.

#include <algorithm>

#include "compiler/ir/core/stages.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

using NodeLists = std::vector<std::vector<Node*>>;

/// For each id, the computed nodes that must have finished: those that it reads, and those that
/// read or wrote what it overwrites, and the end of the band before its own.
NodeLists findPredecessors(const Function& function, const NodeLists& users) {
  NodeLists predecessors(function.nodes().size());
  llvm::DenseMap<unsigned, std::vector<Node*>> heldByState, lastWriters;
  llvm::DenseMap<unsigned, Node*> lastOfBand;
  for (Node* node : function.nodes()) {
    if (node->band != 0) lastOfBand[node->band] = node;
    if (node->primitive == Primitive::State) heldByState[node->index].push_back(node);
  }
  for (Node* node : function.nodes()) {
    if (!node->isComputed()) continue;
    std::vector<Node*> overwritten;
    if (node->placement.space == Placement::State) {
      overwritten = std::exchange(lastWriters[node->placement.index], {node});
      llvm::append_range(overwritten, heldByState[node->placement.index]);
    }
    if (node->primitive == Primitive::Scatter) overwritten.push_back(node->operands[0]->source);

    std::vector<Node*>& before = predecessors[node->id] = node->inputs();
    if (node->band > 1 && lastOfBand.count(node->band - 1) != 0) {
      before.push_back(lastOfBand[node->band - 1]);
    }
    for (Node* old : overwritten) {
      before.push_back(old);
      llvm::append_range(before, users[old->id]);
    }
    llvm::erase_if(before, [&](Node* other) {
      return !other->isComputed() || other->id >= node->id || other->stage != node->stage;
    });
  }
  return predecessors;
}

int64_t scratchBits(const Node& node) {
  if (!node.isComputed() || node.placement.space > Placement::Scratch) return 0;
  return elementCount(node.shape).max() * bitWidth(node.dtype);
}

bool isBetterEarly(const Node& node, const NodeLists& users) {
  int64_t freed = 0;
  for (const Node* input : node.inputs()) {
    if (users[input->id].size() == 1) freed += scratchBits(*input);
  }
  return scratchBits(node) == 0 || scratchBits(node) < freed;
}

/// Gives the wave after the stage's last.
unsigned scheduleStage(ArrayRef<Node*> nodes, unsigned firstWave, const NodeLists& predecessors,
                       const NodeLists& users) {
  const auto earliest = [&](const Node& node) {
    unsigned wave = firstWave;
    for (const Node* other : predecessors[node.id]) wave = std::max(wave, other->wave + 1);
    return wave;
  };

  unsigned lastWave = firstWave;
  for (Node* node : nodes) {
    node->wave = earliest(*node);
    lastWave = std::max(lastWave, node->wave);
  }
  for (Node* node : nodes) node->wave = node->isComputed() ? lastWave : firstWave;
  for (const Node* node : llvm::reverse(nodes)) {
    for (Node* other : predecessors[node->id]) other->wave = std::min(other->wave, node->wave - 1);
  }
  for (Node* node : nodes) {
    if (isBetterEarly(*node, users)) node->wave = earliest(*node);
  }
  return lastWave + 1;
}

void schedule(Function& function) {
  sortByStage(function);
  const NodeLists users = function.users();
  const NodeLists predecessors = findPredecessors(function, users);
  unsigned wave = 0;
  for (ArrayRef<Node*> rest = function.nodes(); !rest.empty();) {
    const ArrayRef<Node*> stage =
        rest.take_while([&](const Node* node) { return node->stage == rest.front()->stage; });
    wave = scheduleStage(stage, wave, predecessors, users);
    rest = rest.drop_front(stage.size());
  }

  std::vector<Node*> order = function.nodes().vec();
  llvm::stable_sort(order, [](const Node* a, const Node* b) { return a->wave < b->wave; });
  function.setNodes(std::move(order));
}

}  // namespace

Error scheduleWaves(Module& module, const PassOptions& /*options*/) {
  for (Function& function : module.functions) schedule(function);
  return Error::success();
}

}  // namespace vkc
