// vkc device-tests: small bundles with known answers, for `vkc-run check` to run on a phone.
#include <cstring>
#include <random>

#include "compiler/driver/calibration.h"
#include "compiler/driver/compile.h"
#include "compiler/ir/text/parse.h"
#include "compiler/support/embedded_file.h"
#include "llvm/Support/Path.h"
#include "runtime-lite/tools/files.h"
#include "tools/vkc/native_target.h"
#include "tools/vkc/progress_line.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {

/// device_tests/*.vkir. Each has one method, whose inputs are float32 and of a fixed shape.
ArrayRef<EmbeddedFile> deviceTestFiles();

namespace {

namespace cl = llvm::cl;

Error run();
Command command("device-tests", "Write bundles for `vkc-run check` to test a GPU with", run);
cl::opt<std::string> folder("o", cl::Required, cl::value_desc("DIR"), cl::sub(command),
                            cl::desc("The folder to write them into"));
cl::list<std::string> targetNames("target", cl::value_desc("name|file.json"), cl::sub(command),
                                  cl::desc("The GPU to compile for, as in `vkc compile`"));
cl::opt<std::string> only("only", cl::value_desc("TEXT"), cl::sub(command),
                          cl::desc("Write only the tests with this in their name"));

struct DeviceTest {
  std::string name;
  EmbeddedFile source;
  PassOptions passes;
  /// It is timed, and has no known answer.
  bool isTiming = false;
};

std::vector<DeviceTest> allTests() {
  constexpr std::pair<const char*, Precision> kPrecisions[] = {{"fp32", Precision::Fp32},
                                                               {"fp16", Precision::Fp16}};
  constexpr std::pair<const char*, Storage> kStorages[] = {{"buffer", Storage::Buffer},
                                                           {"texture", Storage::Texture}};
  constexpr std::pair<const char*, unsigned> kPackedDims[] = {
      {"width", 0}, {"height", 1}, {"channels", 2}};
  std::vector<DeviceTest> tests;
  for (const EmbeddedFile& source : deviceTestFiles()) {
    const llvm::StringRef stem = llvm::sys::path::stem(source.name);
    if (stem.split('-').first == "time") {
      tests.push_back({stem.str(), source, {.precision = Precision::Fp16}, /*isTiming=*/true});
      continue;
    }
    for (const auto& [precisionName, precision] : kPrecisions) {
      for (const auto& [storageName, storage] : kStorages) {
        for (const auto& [dimName, dim] : kPackedDims) {
          tests.push_back({concat(stem, "-", precisionName, "-", storageName, "-", dimName),
                           source,
                           {.precision = precision, .storage = storage, .packedDim = dim}});
        }
      }
    }
  }
  return tests;
}

/// Multiples of 1/128 in [-1, 1). Halves hold them exactly, and every platform makes the same.
std::vector<Tensor> inputsOf(const Module& module) {
  std::mt19937 random;
  std::vector<Tensor> inputs;
  for (const Port& port : module.functions[0].inputs) {
    std::vector<int64_t> shape;
    for (const IntExpr& extent : port.node->shape) shape.push_back(extent.max());
    const auto bytes = inputs.emplace_back(DType::F32, shape).mutableBytes();
    for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      const float value = static_cast<float>(random() % 256) / 128 - 1;
      std::memcpy(&bytes[at], &value, sizeof value);
    }
  }
  return inputs;
}

Error write(const DeviceTest& test, const std::vector<Target>& targets) {
  CompileOptions options{.passes = test.passes, .targets = targets};
  if (!test.isTiming) {
    options.selfTest = [](const Module& module) -> Expected<SelfTest> {
      return SelfTest{0, inputsOf(module)};
    };
  }
  const auto load = [&]() -> Expected<Module> {
    Expected<Module> module = parseModule(test.source.text, test.source.name);
    if (!module || test.passes.precision != Precision::Fp16) return module;
    // Without evidence that halves are safe, no kernel would compute in them.
    Expected<Calibration> evidence = Calibration::run(*module, Sample{0, inputsOf(*module)});
    if (!evidence) return evidence.takeError();
    evidence->addTo(*module);
    return module;
  };
  return compileToFile(load, options, concat(folder.getValue(), "/", test.name, ".vkb"));
}

Error run() {
  Expected<std::vector<Target>> targets = findTargets(targetNames);
  if (!targets) return targets.takeError();
  std::vector<DeviceTest> tests = allTests();
  std::erase_if(tests,
                [](const DeviceTest& test) { return test.name.find(only) == std::string::npos; });
  if (tests.empty()) {
    return failUsage("no test has '", only.getValue(), "' in its name; one is ",
                     allTests().front().name);
  }
  if (Error error = errorOf(lite::createDirectories(folder))) return error;

  ProgressLine progress;
  for (size_t i = 0; i < tests.size(); ++i) {
    progress.update("device tests", i, tests.size());
    if (Error error = write(tests[i], *targets)) {
      return fail(tests[i].name, ": ", toString(std::move(error)));
    }
  }
  return Error::success();
}

}  // namespace
}  // namespace vkc
