// A method runs in stages. Between two of them the runtime may read a symbol that the GPU has
// computed, or start another trip of a loop. Most methods have one stage.
//
// No node says where it belongs. It is in a loop if it depends on what the loop carries, and it
// runs in the first stage in which its inputs and its symbols are known.
#pragma once

#include <vector>

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"

namespace vkc {

/// The ids of the symbols that it mentions, in rising order.
std::vector<unsigned> symbolsOf(const IntExpr& expr);
std::vector<unsigned> symbolsOf(const Node& node);

/// False if the function has no loop and no computed symbol, and so one stage.
bool hasStages(const Function& function);

/// Whether loop `inner` is `outer` or lies in it. Everything lies in kNoLoop.
bool encloses(const Function& function, int outer, int inner);

/// The loop that carries a State node's state, if any does.
int loopCarrying(const Function& function, const Node& state);

/// For each id, the innermost loop from one trip of which to the next the node may change.
std::vector<int> findLoops(const Function& function);

struct StagePlan {
  /// For each id.
  std::vector<unsigned> stageOf;
  /// For each loop. Its first and last stages are its own, not an inner loop's, and those on either
  /// side of it are its parent's.
  std::vector<StageRange> stagesOf;
  unsigned count = 1;
};

/// Fails if a value is used outside its loop, or depends on itself.
Expected<StagePlan> planStages(const Function& function);

// These go by what assign_stages has recorded.
/// The innermost loop that has the stage.
int loopAt(const Function& function, unsigned stage);
unsigned lastStageOf(const Function& function);
/// Keeps the order within each stage.
void sortByStage(Function& function);

}  // namespace vkc
