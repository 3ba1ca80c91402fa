#include "compiler/codegen/shader.h"

#include "compiler/codegen/family.h"
#include "compiler/codegen/selection.h"
#include "compiler/ir/core/queries.h"

namespace vkc {

std::vector<ShaderSource> generateShaders(const Node& node, const ShaderInterface& interface,
                                          const Target& target, const Variant& variant) {
  std::vector<ShaderSource> shaders;
  for (const KernelChoice& choice : node.kernel.choices) {
    ShaderBuilder builder({node, target, variant}, interface);
    ShaderSource shader = familyOf(choice).generate(builder, choice);
    shader.notes = {{"problem", tuningKey(node, shaders.size())}, {"configuration", choice.name()}};
    if (&choice == &node.kernel.choices.back()) shader.flops = flopsOf(node);
    shaders.push_back(std::move(shader));
  }
  return shaders;
}

}  // namespace vkc
