#include "compiler/bundle/steps.h"

#include "compiler/ir/core/stages.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::bundle {

std::vector<vkb::Step> stepsOf(const Function& function, ArrayRef<Dispatch> dispatches) {
  using vkb::StepKind;
  std::vector<vkb::Step> steps;
  std::vector<uint32_t> entries;
  uint32_t next = 0;
  for (unsigned stage = 0, last = lastStageOf(function); stage <= last; ++stage) {
    const int loop = loopAt(function, stage);
    if (loop != kNoLoop && function.loops[loop].stages.first == stage) {
      entries.push_back(steps.size());
      steps.emplace_back();
    }

    const uint32_t first = next;
    while (next < dispatches.size() && dispatches[next].work->stage == stage) ++next;
    if (next > first) steps.emplace_back(StepKind::Run, first, next);
    for (uint32_t id = 0; id < function.symbols.size(); ++id) {
      const Node* value = function.symbols[id].value;
      if (value != nullptr && value->stage == stage) steps.emplace_back(StepKind::Read, id, 0);
    }

    if (loop == kNoLoop || function.loops[loop].stages.end != stage + 1) continue;
    const uint32_t entry = entries.back();
    entries.pop_back();
    if (entry + 1 == steps.size()) {
      steps.pop_back();
    } else {
      steps[entry] = {StepKind::Enter, static_cast<uint32_t>(loop),
                      static_cast<uint32_t>(steps.size())};
      steps.emplace_back(StepKind::Repeat, loop, entry);
    }
  }
  const auto isRun = [](const vkb::Step& step) { return step.kind() == StepKind::Run; };
  if (llvm::all_of(steps, isRun)) steps.clear();
  return steps;
}

}  // namespace vkc::bundle
