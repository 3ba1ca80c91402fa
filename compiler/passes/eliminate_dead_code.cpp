#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

Error eliminateDeadCode(Module& module, const PassOptions& /*options*/) {
  for (Function& function : module.functions) {
    std::vector<bool> live(function.nodes().size());
    for (Node** root : function.roots()) live[(*root)->id] = true;
    for (const Port& input : function.inputs) live[input.node->id] = true;
    for (const Node* node : llvm::reverse(function.nodes())) {
      if (!live[node->id]) continue;
      for (const Node* input : node->inputs()) live[input->id] = true;
    }
    std::vector<Node*> kept = function.nodes();
    llvm::erase_if(kept, [&](const Node* node) { return !live[node->id]; });
    function.setNodes(std::move(kept));
  }
  return Error::success();
}

}  // namespace vkc
