// Puts a shader together: a kernel from kernels/, under the constants and accessors that fit it to
// one node.
#pragma once

#include <set>

#include "compiler/codegen/plans/context.h"
#include "compiler/codegen/shader.h"
#include "compiler/support/error.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

class ShaderBuilder : public KernelContext {
 public:
  ShaderBuilder(const KernelContext& context, const ShaderInterface& interface, uint64_t flops)
      : KernelContext(context), interface(interface), flops_(flops) {}

  const ShaderInterface& interface;

  /// Defines a macro. A size may hold symbols.
  void define(llvm::StringRef name, const IntExpr& size);
  /// The same for a size that the kernel never needs as a literal.
  void defineSharable(llvm::StringRef name, const IntExpr& size);
  void defineText(llvm::StringRef name, llvm::StringRef text);
  void addFunction(llvm::StringRef text) { functions_ += text; }
  void requireExtension(llvm::StringRef name) { extensions_.insert(name.str()); }
  /// From here on the shader is for the variant's subgroup size alone, if it has one.
  void useSubgroups() { usesSubgroups_ = variant.subgroupSize != 0; }
  /// From here on the kernel multiplies in halves.
  void useHalves();
  bool usesHalves() const { return usesHalves_; }
  /// Whether it already needs a feature that the plainest program lacks.
  bool isSpecialized() const {
    return usesHalves_ || extensions_.contains("GL_EXT_integer_dot_product");
  }

  /// Whether it may become one with others. Its text then depends as little as it can on its sizes.
  bool isGeneral() const { return target.preferences.fewPipelines; }
  /// The GLSL for an extent, a stride or an offset.
  std::string size(int64_t value) const;
  /// The GLSL name of a symbol.
  std::string symbol(unsigned id);
  /// The GLSL name of the image that holds `tensor`.
  std::string image(const Node& tensor) const;
  /// The GLSL name of the buffer that holds `tensor`, seen as an array of 1, 2 or 4 uints.
  std::string buffer(const Node& tensor, unsigned words);

  /// The shader whose `run` is in the last of `files`, over `groups` workgroups.
  ShaderSource finish(std::string name, ArrayRef<llvm::StringRef> files, unsigned workgroupSize,
                      const IntExpr& groups);

 private:
  std::string declarations();

  uint64_t flops_;
  std::string defines_;
  std::string functions_;
  std::set<std::string> extensions_;
  /// Binding and words of each view of a buffer that is in use.
  std::set<std::pair<unsigned, unsigned>> views_;
  std::set<unsigned> symbols_;
  bool usesSubgroups_ = false;
  bool usesHalves_ = false;
};

/// "bool", "int" or "float".
llvm::StringRef glslType(ScalarType type);
/// "bvec4", "ivec4" or "vec4".
llvm::StringRef glslVectorType(ScalarType type);
std::string glslLiteral(ScalarType type, double value);

}  // namespace vkc
