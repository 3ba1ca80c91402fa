#include "compiler/spirv/shader.h"

#include "compiler/spirv/driver_rules.h"
#include "compiler/spirv/glsl.h"
#include "compiler/spirv/optimize.h"

namespace vkc::spirv {
namespace {

/// Line numbers slow the optimiser down, so they are put in only to explain a violation.
Expected<Shader> compile(llvm::StringRef glsl, const Quirks& quirks, bool withLines) {
  Expected<Words> plain = compileGlsl(glsl, withLines);
  if (!plain) return plain.takeError();
  Expected<Binary> declared = Binary::parse(*plain);
  if (!declared) return declared.takeError();
  Expected<std::vector<Descriptor>> descriptors = reflectDescriptors(*declared);
  if (!descriptors) return descriptors.takeError();

  Expected<Words> words = optimize(*plain, quirks, withLines);
  if (!words) return words.takeError();
  if (Error error = validate(withNanPreserved(*words))) return error;
  Expected<Binary> module = Binary::parse(*words);
  if (!module) return module.takeError();
  if (const std::optional<Violation> violation = checkCode(*module, quirks)) {
    if (!withLines) return compile(glsl, quirks, true);
    return fail(violation->message, "\n", violation->line ? quoteLine(glsl, violation->line) : "");
  }
  Needs needs = reflectNeeds(*module);
  return Shader{std::move(*words), std::move(*descriptors), std::move(needs)};
}

}  // namespace

Expected<Shader> compileShader(llvm::StringRef glsl, const Quirks& quirks) {
  return compile(glsl, quirks, false);
}

}  // namespace vkc::spirv
