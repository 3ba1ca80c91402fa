// Bytes, bools, 16-bit integers and halves cross the boundary in their own type. Reading them costs
// nothing new. But several share a word, which only one invocation may write; so each such output
// is a Map, whose kernel then goes through the elements in the order of memory.
#include <utility>

#include "compiler/ir/core/stages.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

std::optional<DType> narrowTypeOf(const Port& port) {
  if (port.dtype == DType::Bool) return DType::U8;
  const bool isNarrow = port.dtype == DType::U8 || port.dtype == DType::I8 ||
                        port.dtype == DType::I16 || port.dtype == DType::F16;
  return isNarrow ? std::optional(port.dtype) : std::nullopt;
}

void narrowOutput(Function& function, Port& port, DType type) {
  if (port.node->primitive != Primitive::Map) {
    Node* source = std::exchange(port.node, addCopy(function, port.node));
    port.node->placement = std::exchange(source->placement, {});
    source->layout->storage = Storage::Buffer;
  }
  Node& node = *port.node;
  node.layout = {Storage::Dense, std::max(node.rank(), 1U) - 1, 0, type};
  if (type != DType::F16) return;
  // A GPU may round either way as it stores a half, but leaves one that is already rounded alone.
  node.result = apply(ExprKind::RoundToF16, {node.result});
  node.dtype = type;
}

}  // namespace

Error narrowIo(Module& module, const PassOptions& options) {
  if (!options.narrowIo) return Error::success();
  bool changed = false;
  for (Function& function : module.functions) {
    for (Port& port : llvm::concat<Port>(function.inputs, function.outputs)) {
      const std::optional<DType> type = narrowTypeOf(port);
      if (!type) continue;
      if (!port.node->layout) return fail("'", port.name, "' has no layout; run tag_memory_meta");
      changed = true;
      if (port.node->placement.space == Placement::Output) {
        narrowOutput(function, port, *type);
      } else {
        port.node->dtype = port.dtype;
        port.node->layout->narrow = type;
      }
    }
    sortByStage(function);
  }
  if (!changed) {
    options.warn("--narrow-io changes nothing: no input or output has one or two bytes an element");
  }
  return Error::success();
}

}  // namespace vkc
