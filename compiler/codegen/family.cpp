#include "compiler/codegen/family.h"

#include "llvm/ADT/STLExtras.h"

namespace vkc {

std::vector<LayoutWish> KernelFamily::wishes(const KernelContext& context,
                                             const KernelChoice& /*choice*/) const {
  const Node& node = context.node;
  std::vector<LayoutWish> wishes;
  const Access accesses = access(node, context.packedAxis()).value_or(Access());
  for (const Read& read : accesses.reads) {
    if (read.vectorAxes.empty()) continue;
    addWish(wishes, node, *read.source, {.packedAxis = read.vectorAxes[0]}, read.elements);
  }
  return wishes;
}

ArrayRef<NamedFamily> kernelFamilies() {
  static const NamedFamily kFamilies[] = {
#define VKC_KERNEL_FAMILY(name, function) {#name, function()},
#include "compiler/codegen/families.def"
  };
  return kFamilies;
}

const KernelFamily& familyOf(const KernelChoice& choice) {
  const auto isIt = [&](const NamedFamily& each) { return each.name == choice.family; };
  return llvm::find_if(kernelFamilies(), isIt)->family;
}

}  // namespace vkc
