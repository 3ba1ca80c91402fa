// Puts a shader together: a kernel from kernels/, under the constants and accessors that fit it to
// one node.
#pragma once

#include <set>

#include "compiler/codegen/shader.h"
#include "compiler/support/error.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

class ShaderBuilder {
 public:
  ShaderBuilder(const Node& node, const ShaderInterface& interface, const Target& target,
                const Variant& variant)
      : node(node), interface(interface), target(target), variant(variant) {}

  const Node& node;
  const ShaderInterface& interface;
  const Target& target;
  const Variant& variant;

  /// Defines a macro. A size may hold symbols.
  void define(llvm::StringRef name, const IntExpr& size);
  void defineText(llvm::StringRef name, llvm::StringRef text);
  void addFunction(llvm::StringRef text) { functions_ += text; }
  void requireExtension(llvm::StringRef name) { extensions_.insert(name.str()); }
  /// From here on the shader is for the variant's subgroup size alone, if it has one.
  void useSubgroups() { usesSubgroups_ = variant.subgroupSize != 0; }

  /// The GLSL name of a symbol.
  std::string symbol(unsigned id);
  /// The GLSL name of the image that holds `tensor`.
  std::string image(const Node& tensor) const;
  /// The GLSL name of the buffer that holds `tensor`, seen as an array of 1, 2 or 4 uints.
  std::string buffer(const Node& tensor, unsigned words);

  /// The largest workgroup that the target allows, up to `wanted`.
  unsigned workgroupSize(unsigned wanted) const;

  /// Picks from `candidates`, which have a `name()` and an estimated `cost`, as tuning directs.
  template <typename Config>
  Config choose(const std::string& problem, std::vector<Config> candidates) {
    llvm::stable_sort(candidates, [](const Config& a, const Config& b) { return a.cost < b.cost; });
    auto chosen = candidates.begin();
    if (target.tuning.candidate < candidates.size()) chosen += target.tuning.candidate;
    if (auto tuned = target.tuning.choices.find(problem); tuned != target.tuning.choices.end()) {
      auto named =
          llvm::find_if(candidates, [&](auto& each) { return each.name() == tuned->second; });
      if (named != candidates.end()) chosen = named;
    }
    notes_ = {{"problem", problem}, {"configuration", chosen->name()}};
    return *chosen;
  }

  /// The shader whose `run` is in the last of `files`, over `groups` workgroups.
  ShaderSource finish(std::string name, ArrayRef<llvm::StringRef> files, unsigned workgroupSize,
                      const IntExpr& groups);

 private:
  std::string declarations();

  std::string defines_;
  std::string functions_;
  std::vector<std::pair<std::string, std::string>> notes_;
  std::set<std::string> extensions_;
  /// Binding and words of each view of a buffer that is in use.
  std::set<std::pair<unsigned, unsigned>> views_;
  std::set<unsigned> symbols_;
  bool usesSubgroups_ = false;
};

/// "bool", "int" or "float".
llvm::StringRef glslType(ScalarType type);
/// "bvec4", "ivec4" or "vec4".
llvm::StringRef glslVectorType(ScalarType type);
std::string glslLiteral(ScalarType type, double value);

}  // namespace vkc
