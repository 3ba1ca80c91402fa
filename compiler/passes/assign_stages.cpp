// Records what ir/core/stages.h and helpers/demand.h work out from the dependences. The copies that
// later passes add could not be placed so: one that a loop overwrites must be made on every trip.
#include "compiler/ir/core/stages.h"
#include "compiler/passes/helpers/demand.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Gives a fault, after `loop`, that is true if `fault` was on any trip.
Node* carryOut(Node* fault, int loop, Function& function, Module& module) {
  const auto state = static_cast<unsigned>(module.states.size());
  module.states.push_back({.name = concat("fault.", state), .dtype = DType::Bool, .carried = true});
  const auto add = [&](Node node) {
    node.origins = fault->origins;
    return function.add(std::move(node));
  };
  Node held{.primitive = Primitive::State, .dtype = DType::Bool, .index = state};
  const Expr next = apply(ExprKind::Or, {loadInPlace(add(held)), loadInPlace(fault)});
  function.stateUpdates.push_back({state, add(makeMap({}, boolLiteral(false))), loop, true});
  function.stateUpdates.push_back({state, add(makeMap({}, next)), loop});
  held.afterLoop = true;
  return add(held);
}

/// The runtime sees only what was last written to a check.
void carryChecksOut(Function& function, Module& module) {
  const std::vector<int> loopOf = findLoops(function);
  for (Check& check : function.checks) {
    for (int loop = loopOf[check.fault->id]; loop != kNoLoop; loop = function.loops[loop].parent) {
      check.fault = carryOut(check.fault, loop, function, module);
    }
  }
}

}  // namespace

Error assignStages(Module& module, const PassOptions& /*options*/) {
  for (Function& function : module.functions) {
    // A fault of an earlier pass must not reach findDemand.
    if (Error error = planStages(function).takeError()) return error;
    carryChecksOut(function, module);
    const std::vector<IntExpr> demand = findDemand(function);
    for (Node* node : function.nodes()) {
      if (node->isComputed()) node->needed = demand[node->id];
    }
    Expected<StagePlan> plan = planStages(function);
    if (!plan) return plan.takeError();
    for (Node* node : function.nodes()) node->stage = plan->stageOf[node->id];
    for (auto [loop, stages] : llvm::zip(function.loops, plan->stagesOf)) loop.stages = stages;
    sortByStage(function);
  }
  return Error::success();
}

}  // namespace vkc
