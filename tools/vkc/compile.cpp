// vkc compile: from a model to a bundle.
#include "compiler/support/output_file.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "tools/vkc/compile_flags.h"
#include "tools/vkc/model_inputs.h"
#include "tools/vkc/progress_line.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("compile", "Compile a model to a bundle", run);
cl::opt<std::string> inputPath(cl::Positional, cl::Required,
                               cl::desc("<model.fb|model.onnx|model.pte>"), cl::sub(command));
cl::opt<std::string> outputPath("o", cl::Required, cl::value_desc("model.vkb"),
                                cl::desc("The bundle to write"), cl::sub(command));
cl::alias outputAlias("output", cl::aliasopt(outputPath));
cl::opt<std::string> glslFolder("dump-glsl", cl::value_desc("DIR"), cl::Hidden, cl::sub(command),
                                cl::desc("Write the source of each distinct shader into DIR"));
cl::list<std::string> testInputs("self-test", cl::value_desc("[name=]x.npy..."), cl::sub(command),
                                 cl::desc("Store the answer for these inputs, for a device to\n"
                                          "check itself against when it loads the bundle"));
cl::opt<std::string> testMethod("method", cl::value_desc("name"), cl::sub(command),
                                cl::desc("The method that --self-test and --calibrate run"));
cl::list<std::string> metadataTexts("metadata", cl::value_desc("KEY=TEXT"), cl::sub(command),
                                    cl::desc("Store a text for the app to read. May be repeated"));
cl::list<std::string> metadataFiles("metadata-file", cl::value_desc("KEY=FILE"), cl::sub(command),
                                    cl::desc("Store a file for the app to read. May be repeated"));
CompileFlags flags(command);

Expected<AppMetadata> readMetadataFlags() {
  AppMetadata metadata;
  for (const cl::list<std::string>* flag :
       {std::addressof(metadataTexts), std::addressof(metadataFiles)}) {
    for (const llvm::StringRef given : *flag) {
      auto [key, value] = given.split('=');
      if (key.empty() || key == given) {
        return failUsage("--", flag->ArgStr, " takes ", flag->ValueStr, ", not '", given, "'");
      }
      const auto [entry, isNew] = metadata.emplace(key.str(), value.str());
      if (!isNew) return failUsage("the metadata '", key, "' is given twice");
      if (flag != std::addressof(metadataFiles)) continue;
      auto file = llvm::MemoryBuffer::getFile(value);
      if (!file) return fail("cannot read ", value, ": ", file.getError().message());
      entry->second = (*file)->getBuffer().str();
    }
  }
  return metadata;
}

Expected<SelfTest> readSelfTest(const Module& module) {
  Expected<unsigned> method = findMethod(module, testMethod);
  if (!method) return method.takeError();
  Expected<std::vector<Tensor>> inputs =
      readInputs(module.functions[*method], flags.filesOf(testInputs));
  if (!inputs) return inputs.takeError();
  return SelfTest{*method, std::move(*inputs)};
}

Error dumpGlsl(size_t number, llvm::StringRef kernel, llvm::StringRef glsl) {
  const std::string path =
      concat(glslFolder.getValue(), "/", number, "-", kernel.split(' ').first, ".comp");
  return replaceFile(path, [&](llvm::raw_ostream& out) {
    out << glsl;
    return Error::success();
  });
}

Error run() {
  if (llvm::sys::fs::equivalent(inputPath, outputPath)) {
    return failUsage("-o names the model itself, ", inputPath.getValue(),
                     "; give the bundle another name");
  }
  flags.addFileList(testInputs);
  Expected<CompileOptions> options = flags.options();
  if (!options) return options.takeError();
  if (testInputs.empty() && !flags.calibrates() && !testMethod.empty()) {
    return failUsage("--method is for --self-test and --calibrate");
  }
  if (!testInputs.empty()) options->selfTest = readSelfTest;
  Expected<AppMetadata> given = readMetadataFlags();
  if (!given) return given.takeError();
  options->metadata = [&] {
    // A flag's entry replaces the model's.
    given->insert(flags.metadata().begin(), flags.metadata().end());
    return *given;
  };

  llvm::StringSet<> dumped;
  if (!glslFolder.empty()) {
    if (const std::error_code code = llvm::sys::fs::create_directories(glslFolder)) {
      return fail("cannot create ", glslFolder.getValue(), ": ", code.message());
    }
    options->onShader = [&](llvm::StringRef kernel, llvm::StringRef glsl) {
      if (!dumped.insert(glsl).second) return;
      logAllUnhandledErrors(dumpGlsl(dumped.size() - 1, kernel, glsl), llvm::errs());
    };
  }

  std::optional<ProgressLine> progress;
  if (!options->instrumentation.timePasses && options->instrumentation.printAfter.empty()) {
    progress.emplace();
    options->progress = std::bind_front(&ProgressLine::update, &*progress);
  }
  Error error =
      compileToFile([] { return flags.loadModule(inputPath, testMethod); }, *options, outputPath);
  if (!error || error.isA<UsageError>()) return error;
  const std::string message = toString(std::move(error));
  const bool namesFile =
      llvm::StringRef(message).contains(inputPath) || llvm::StringRef(message).contains(outputPath);
  return fail(namesFile ? "" : inputPath + ": ", message);
}

}  // namespace
}  // namespace vkc
