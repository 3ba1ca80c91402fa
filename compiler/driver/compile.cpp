#include "compiler/driver/compile.h"

#include <chrono>

#include "compiler/bundle/programs.h"
#include "compiler/bundle/writer.h"
#include "compiler/driver/known_answers.h"
#include "compiler/driver/memory_limit.h"
#include "compiler/driver/tuning_report.h"
#include "compiler/spirv/glsl.h"
#include "compiler/support/output_file.h"
#include "compiler/target/target_file.h"
#include "compiler/target/variants.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {
namespace {

/// Runs a step that is not a pass, and reports it as one.
auto step(llvm::StringRef name, const CompileOptions& options, auto&& work) {
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (options.instrumentation.timePasses) reportSeconds(name, elapsed.count());
  return result;
}

Expected<std::vector<Variant>> chooseVariants(Target& target, std::optional<uint32_t> size) {
  target.features = spirv::compilableFeatures(target.features);
  if (!size) return variantsOf(target);
  if (*size > target.limits.workgroupInvocations) {
    return fail("a subgroup of ", *size, " does not fit a workgroup of target '", target.name, "'");
  }
  target.subgroupSizes.assign(*size != 0, *size);
  return std::vector{bestVariant(target, *size)};
}

Expected<Module> planModule(ModuleSource source, const PassOptions& passes,
                            const CompileOptions& options) {
  options.progress("reading the model", 0, 0);
  Expected<Module> module = step("import", options, source);
  if (!module) return module;
  options.progress("running the passes", 0, 0);
  if (Error error = runPasses(*module, pipeline(), passes, options.instrumentation)) return error;
  return module;
}

Error compile(ModuleSource source, const CompileOptions& options, bundle::Contents& contents) {
  bundle::ShaderCache shaders(contents);
  std::vector<bundle::MethodBuilder> methods;
  TuningReport tuningReport;
  for (const Target& target :
       options.targets.empty() ? std::vector{defaultTarget()} : options.targets) {
    PassOptions passes = options.passes;
    passes.target = target;
    passes.progress = options.progress;
    if (!contents.compilations.empty()) passes.note = [](const auto&) {};
    Expected<std::vector<Variant>> variants = chooseVariants(passes.target, options.subgroupSize);
    if (!variants) return variants.takeError();

    const auto plan = [&](const PassOptions& tried) { return planModule(source, tried, options); };
    Expected<Module> module =
        options.memoryLimit ? planWithin(*options.memoryLimit, passes, plan) : plan(passes);
    if (!module) return module.takeError();
    if (Error error = options.afterPasses ? options.afterPasses(*module) : Error::success()) {
      return error;
    }

    if (options.selfTest && contents.knownAnswers.empty()) {
      if (Error error = addKnownAnswer(*module, options, contents)) return error;
    }

    for (size_t i = 0; i < module->functions.size(); ++i) {
      const Function& function = module->functions[i];
      if (i == methods.size()) methods.emplace_back(function);
      if (methods[i].checkCount() != function.checks.size()) {
        return fail("these targets disagree on the checks of method '", function.name,
                    "'; compile a bundle for each");
      }
    }
    tuningReport.add(*module);
    const auto selectKernels = [&](const Variant& variant) {
      Error error = selectKernelsAgain(*module, passes, variant);
      tuningReport.add(*module);
      return error;
    };
    Expected<bundle::Compilation> compilation = step("codegen", options, [&] {
      return bundle::buildPrograms(*module, passes.target, *variants,
                                   {selectKernels, options.progress, options.onShader}, methods,
                                   shaders, contents);
    });
    if (!compilation) return compilation.takeError();
    contents.compilations.push_back(std::move(*compilation));
    if (options.afterCodegen) options.afterCodegen(std::move(*module));
  }
  if (const std::string warning = tuningReport.warning(options.passes.target.tuning);
      !warning.empty()) {
    options.passes.warn(warning);
  }
  for (bundle::MethodBuilder& builder : methods) {
    Expected<vkb::MethodT> method = builder.finish();
    if (!method) return method.takeError();
    contents.methods.push_back(std::move(*method));
  }
  for (const auto& [key, bytes] : options.metadata()) {
    contents.entries.emplace_back(key, contents.data.add(llvm::arrayRefFromStringRef(bytes)));
  }
  return Error::success();
}

Error write(bundle::Contents& contents, const CompileOptions& options,
            llvm::raw_pwrite_stream& out) {
  return step("write_bundle", options, [&]() -> Error {
    bundle::writeBundle(contents, out, options.progress);
    return Error::success();
  });
}

}  // namespace

Expected<std::string> compileToBytes(ModuleSource source, const CompileOptions& options) {
  bundle::Contents contents;
  if (Error error = compile(source, options, contents)) return error;
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream out(bytes);
  if (Error error = write(contents, options, out)) return error;
  return std::string(bytes);
}

Error compileToFile(ModuleSource source, const CompileOptions& options, llvm::StringRef path) {
  if (Error error = checkWritable(path)) return error;
  bundle::Contents contents;
  if (Error error = compile(source, options, contents)) return error;
  return replaceFile(path,
                     [&](llvm::raw_pwrite_stream& out) { return write(contents, options, out); });
}

}  // namespace vkc
