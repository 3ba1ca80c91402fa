#include "compiler/codegen/glsl/shader_builder.h"

#include <bit>
#include <cmath>
#include <map>

#include "compiler/codegen/glsl/accessor.h"
#include "compiler/codegen/glsl/kernel_source.h"
#include "compiler/codegen/shared_shaders.h"
#include "compiler/codegen/slices.h"
#include "compiler/ir/core/geometry.h"
#include "llvm/Support/Format.h"

namespace vkc {
namespace {

std::string imageDeclaration(const Node& tensor, llvm::StringRef name, llvm::StringRef access,
                             unsigned binding) {
  DType stored = Geometry(tensor).storedType();
  const char* prefix = stored == DType::I32 ? "i" : "";
  if (binding != 0) {
    return concat("layout(binding = ", binding, ") uniform ", prefix, "sampler2D ", name, ";\n");
  }
  const char* floatFormat = stored == DType::F16 ? "rgba16f" : "rgba32f";
  return concat("layout(binding = 0, ", stored == DType::I32 ? "rgba32i" : floatFormat,
                ") uniform ", access, prefix, "image2D ", name, ";\n");
}

std::string viewName(unsigned binding, unsigned words) {
  return concat("buffer", binding, "x", words);
}

}  // namespace

llvm::StringRef glslType(ScalarType type) {
  static constexpr const char* kNames[] = {"bool", "int", "float"};
  return kNames[static_cast<size_t>(type)];
}

llvm::StringRef glslVectorType(ScalarType type) {
  static constexpr const char* kNames[] = {"bvec4", "ivec4", "vec4"};
  return kNames[static_cast<size_t>(type)];
}

std::string glslLiteral(ScalarType type, double value) {
  if (type == ScalarType::Bool) return value != 0 ? "true" : "false";
  if (type == ScalarType::Int) {
    return value == INT32_MIN ? "LEAST_INT" : concat("(", static_cast<int32_t>(value), ")");
  }
  auto single = static_cast<float>(value);
  if (std::isinf(single)) return single > 0 ? "INFINITY" : "op_neg(INFINITY)";
  if (std::isnormal(single) || single == 0) return concat("(", llvm::format("%.9e", single), ")");
  return concat("uintBitsToFloat(", std::bit_cast<uint32_t>(single), "u)");
}

void ShaderBuilder::define(llvm::StringRef name, const IntExpr& size) {
  if (size.isConstant()) return defineText(name, concat(size));
  std::string function = name.lower() + "_now";
  Accessor accessor(*this, function);
  accessor.returnScalar(indexValue(size));
  defineText(name, function + "()");
}

void ShaderBuilder::defineSharable(llvm::StringRef name, const IntExpr& size) {
  if (size.isConstant()) return defineText(name, this->size(size.offset()));
  define(name, size);
}

std::string ShaderBuilder::size(int64_t value) const {
  const auto wrapped = static_cast<int32_t>(value);
  const bool isSharable = isGeneral() && wrapped != INT32_MIN;
  return isSharable ? sharableSize(wrapped) : glslLiteral(ScalarType::Int, wrapped);
}

void ShaderBuilder::defineText(llvm::StringRef name, llvm::StringRef text) {
  defines_ += concat("#define ", name, " ", text, "\n");
}

void ShaderBuilder::useHalves() {
  usesHalves_ = true;
  requireExtension("GL_EXT_shader_explicit_arithmetic_types_float16");
}

std::string ShaderBuilder::symbol(unsigned id) {
  symbols_.insert(id);
  return concat("symbol", id);
}

std::string ShaderBuilder::image(const Node& tensor) const {
  return concat("image", interface.tensors.lookup(&tensor).binding);
}

std::string ShaderBuilder::buffer(const Node& tensor, unsigned words) {
  unsigned binding = interface.tensors.lookup(&tensor).binding;
  views_.insert({binding, words});
  return viewName(binding, words);
}

std::string ShaderBuilder::declarations() {
  std::map<unsigned, const Node*> bound;
  for (const auto& [tensor, location] : interface.tensors) bound[location.binding] = tensor;

  std::string text;
  for (auto [binding, tensor] : bound) {
    const bool readsResult =
        node.primitive == Primitive::Scatter && node.layout->storage != Storage::Dense;
    const char* resultAccess = readsResult ? "" : "writeonly ";
    const char* access = binding == 0 ? resultAccess : "readonly ";
    if (tensor->layout->storage == Storage::Texture) {
      text += imageDeclaration(*tensor, image(*tensor), access, binding);
      continue;
    }
    if (llvm::none_of(views_,
                      [number = binding](const auto& view) { return view.first == number; }))
      views_.insert({binding, 4});
    // Told that nothing overwrites a bias, a driver fetches it once for a whole tile.
    const char* aliasing = tensor->primitive == Primitive::Constant ? "restrict " : "";
    for (const auto& [words, type] : {std::pair{1U, "uint"}, {2U, "uvec2"}, {4U, "uvec4"}}) {
      if (!views_.contains({binding, words})) continue;
      text += concat("layout(binding = ", binding, ", std430) ", aliasing, access, "buffer Block",
                     binding, "x", words, " { ", type, " ", viewName(binding, words), "[]; };\n");
    }
  }
  if (symbols_.empty()) return text;
  text += concat("layout(binding = ", interface.symbolsBinding, ", std140) uniform Symbols {\n");
  for (unsigned id : symbols_)
    text += concat("  layout(offset = ", id * 4, ") int symbol", id, ";\n");
  return text + "};\n";
}

ShaderSource ShaderBuilder::finish(std::string name, ArrayRef<llvm::StringRef> files,
                                   unsigned workgroupSize, const IntExpr& groups) {
  ShaderSource shader{.name = std::move(name), .workgroupSize = workgroupSize, .flops = flops_};
  shader.subgroupSize = usesSubgroups_ ? variant.subgroupSize : 0;
  shader.sliceGroups = groupsInSlice(groups.max(), flops_, target);
  const bool isSliced = shader.sliceGroups != 0;
  const int64_t layers =
      isSliced ? 1 : std::max<int64_t>(ceilDiv(groups.max(), kMostGroups).max(), 1);
  shader.groups = {ceilDiv(groups, layers), layers, 1};
  define("WORKGROUP_SIZE", workgroupSize);
  define("SUBGROUP_SIZE", shader.subgroupSize);
  define("GROUP_LAYERS", layers);
  define("HALVES", int{usesHalves_});
#define VKC_QUIRK(member, key, byDefault) \
  define(llvm::StringRef(key).upper(), int{target.quirks.member});
#include "compiler/target/quirks.def"
  if (isSliced) define("SLICE_GROUPS", shader.sliceGroups);
  if (isSliced || layers > 1 || isGeneral()) defineSharable("GROUPS", groups);
  if (usesSubgroups_) requireExtension("GL_KHR_shader_subgroup_shuffle");
  requireExtension("GL_EXT_control_flow_attributes");

  llvm::raw_string_ostream glsl(shader.glsl);
  glsl << "#version 450\n";
  for (const std::string& extension : extensions_)
    glsl << "#extension " << extension << " : require\n";
  glsl << defines_ << declarations() << kernelSource("prelude.glsl") << kernelSource("math.glsl")
       << functions_;
  for (llvm::StringRef file : files) glsl << kernelSource(file);

  shader.readsSymbols = !symbols_.empty();
  return shader;
}

}  // namespace vkc
