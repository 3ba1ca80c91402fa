#include "compiler/codegen/shader.h"

#include "compiler/codegen/family.h"
#include "compiler/codegen/selection.h"
#include "compiler/codegen/slices.h"
#include "compiler/ir/core/queries.h"

namespace vkc {

std::vector<ShaderSource> generateShaders(const Node& node, const ShaderInterface& interface,
                                          const Target& target, const Variant& variant) {
  std::vector<ShaderSource> shaders;
  const std::vector<KernelChoice>& choices = node.kernel.choices;
  for (size_t i = 0; i < choices.size(); ++i) {
    // The last is the one that runs at the largest shape.
    const uint64_t flops = i + 1 == choices.size() ? flopsOf(node) : 0;
    ShaderBuilder builder({node, target, variant}, interface, flops);
    ShaderSource shader = familyOf(choices[i]).generate(builder, choices[i]);
    shader.notes = {{"problem", tuningKey(node, i)}, {"configuration", choices[i].name()}};
    llvm::append_range(shaders, slicesOf(std::move(shader)));
  }
  return shaders;
}

}  // namespace vkc
