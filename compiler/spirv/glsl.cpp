#include "compiler/spirv/glsl.h"

#include "glslang/Public/ResourceLimits.h"
#include "glslang/Public/ShaderLang.h"
#include "glslang/SPIRV/GlslangToSpv.h"
#include "glslang/build_info.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

namespace vkc::spirv {
namespace {

/// glslang's messages start "ERROR: 0:LINE:".
Error explain(llvm::StringRef log, llvm::StringRef glsl) {
  std::string text = "glslang rejects the shader:\n";
  for (llvm::StringRef message : llvm::split(log.trim(), '\n')) {
    if (message.contains("compilation terminated")) break;
    text += concat(message, "\n");
    unsigned line = 0;
    if (message.consume_front("ERROR: 0:") && !message.consumeInteger(10, line)) {
      text += quoteLine(glsl, line);
    }
  }
  return fail(llvm::StringRef(text).rtrim());
}

}  // namespace

Expected<Words> compileGlsl(llvm::StringRef glsl, bool withLines) {
  [[maybe_unused]] static const bool initialized = glslang::InitializeProcess();
  constexpr auto kRules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);

  glslang::TShader shader(EShLangCompute);
  const char* text = glsl.data();
  const int length = static_cast<int>(glsl.size());
  shader.setStringsWithLengths(&text, &length, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_1);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_3);
  if (!shader.parse(GetDefaultResources(), 450, false, kRules)) {
    return explain(shader.getInfoLog(), glsl);
  }
  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(kRules)) return explain(program.getInfoLog(), glsl);

  glslang::SpvOptions options;
  options.generateDebugInfo = withLines;
  Words words;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words, &options);
  return words;
}

std::string quoteLine(llvm::StringRef glsl, unsigned line) {
  std::string text;
  unsigned number = 0;
  for (const llvm::StringRef source : llvm::split(glsl, '\n')) {
    if (++number + 1 < line || number > line + 1) continue;
    text +=
        concat(number == line ? ">" : " ", llvm::format_decimal(number, 5), " | ", source, "\n");
  }
  return text;
}

Features compilableFeatures(Features features) {
  constexpr int kVersion = GLSLANG_VERSION_MAJOR * 100 + GLSLANG_VERSION_MINOR;
  if (kVersion < 1300) features.matrixShapes.clear();
  if (kVersion < 1502) features.integerDotProduct = features.mixedDotProduct = false;
  return features;
}

}  // namespace vkc::spirv
