// A constant can have any layout for free, so it takes the one that the kernel of its heaviest
// reader wants. Geometry::pack does the moving when the bundle is written.
#include "compiler/ir/core/geometry.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc {
namespace {

/// Constants with the same bytes and shape, in any method, get one layout and are stored once.
using Key = std::pair<const uint8_t*, ArrayRef<int64_t>>;
Key keyOf(const Node& constant) { return {constant.data.bytes().data(), constant.data.shape()}; }

llvm::DenseMap<Key, LayoutWish> strongestWishes(const Module& module) {
  llvm::DenseMap<Key, LayoutWish> strongest;
  for (const Function& function : module.functions) {
    for (const Node* reader : function.nodes()) {
      if (reader->kernel.wishes.empty()) continue;
      const std::vector<Node*> inputs = reader->inputs();
      for (const LayoutWish& wish : reader->kernel.wishes) {
        LayoutWish& best = strongest.try_emplace(keyOf(*inputs[wish.input]), wish).first->second;
        if (wish.priority > best.priority) best = wish;
      }
    }
  }
  return strongest;
}

}  // namespace

Error packWeights(Module& module, const PassOptions& options) {
  const llvm::DenseMap<Key, LayoutWish> wishes = strongestWishes(module);
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) {
      if (node->primitive != Primitive::Constant || node->layout) continue;
      if (const auto wish = wishes.find(keyOf(*node)); wish != wishes.end()) {
        node->layout = wish->second.layout;
      }
      // split_constants made it fit with the least padding, and maybe no more.
      if (!node->layout || Geometry(*node).byteSize() > options.target.limits.storageBufferBytes) {
        node->layout = tightestLayout(*node);
      }
    }
  }
  return Error::success();
}

}  // namespace vkc
