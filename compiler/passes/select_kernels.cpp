// The families in compiler/codegen/ offer their candidates, and this records the choice. It is made
// for the target's best program; the driver runs the pass again for each of the others.
#include "compiler/codegen/selection.h"
#include "compiler/ir/core/signature.h"
#include "compiler/passes/helpers/scatters.h"
#include "compiler/passes/passes.h"
#include "compiler/target/variants.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"

namespace vkc {
namespace {

/// What only stands for the memory that a scatter replaces needs no dispatch.
void skipIgnoredFills(const Function& function) {
  const std::vector<std::vector<Node*>> users = function.users();
  for (const Node* node : function.nodes()) {
    if (node->primitive != Primitive::Scatter || !ignoresBase(*node)) continue;
    Node& base = *baseOf(*node);
    if (base.primitive != Primitive::Map || users[base.id].size() != 1) continue;
    base.needed = 0;
    base.kernel = {};
  }
}

}  // namespace

Error selectKernels(Module& module, const PassOptions& options) {
  const Variant variant = variantsOf(options.target).front();
  llvm::StringMap<KernelRecord> records;
  Signature signature;
  const auto lacksLayout = [](const Node* node) {
    return !node->layout && node->primitive != Primitive::Constant;
  };
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (!node->isComputed()) continue;
      signature.read(*node);
      if (lacksLayout(node) || llvm::any_of(signature.inputs(), lacksLayout)) {
        return fail(describe(*node), " or an input of it has no layout; run tag_memory_meta first");
      }
      signature.addDecisions(*node);
      const auto [known, isNew] = records.try_emplace(signature.key());
      if (isNew) {
        Expected<KernelRecord> record = selectKernel(*node, options.target, variant);
        if (!record) return record.takeError();
        known->second = std::move(*record);
      }
      node->kernel = known->second;
    }
    skipIgnoredFills(function);
  }
  return Error::success();
}

}  // namespace vkc
