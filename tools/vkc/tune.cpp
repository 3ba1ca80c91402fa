// Candidate n is the whole model with every kernel in its nth best configuration by estimate. So a
// few bundles time every choice, each in its real place, with the caches as its neighbours left
// them.
#include <cmath>

#include "compiler/codegen/selection.h"
#include "compiler/support/output_file.h"
#include "compiler/target/target_file.h"
#include "compiler/target/tuning_file.h"
#include "compiler/target/variants.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "runtime-lite/tools/profile.h"
#include "schema/bundle_generated.h"
#include "tools/vkc/compile_flags.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

constexpr uint32_t kProfiledRuns = 15;
/// Candidates sum in different orders, and in fp16 a sum that rounds the other way spreads.
constexpr double kLargestDisagreement = 0.03;

Error run();
Command command("tune", "Time each kernel's configurations on this GPU, for compile --tuning", run);
cl::opt<std::string> model(cl::Positional, cl::Required, cl::desc("<model.fb>"), cl::sub(command));
cl::opt<std::string> output("o", cl::desc("The tuning file to write"),
                            cl::value_desc("tuning.json"), cl::sub(command));
CompileFlags flags(command, "native");
cl::opt<unsigned> candidates("candidates", cl::init(12), cl::value_desc("N"), cl::sub(command),
                             cl::desc("Configurations to try for each kernel (default 12)"));
cl::list<std::string> inputs("i", cl::desc("An input to time with (default: made up)"),
                             cl::value_desc("[name=]x.npy"), cl::sub(command));
cl::opt<std::string> method("method", cl::desc("The method to time, if the model has several"),
                            cl::value_desc("name"), cl::sub(command));
DeviceFlag device(command);
cl::opt<std::string> emit("emit", cl::value_desc("DIR"), cl::sub(command),
                          cl::desc("Only write DIR/candidateN.vkb, to be timed on another device"));
cl::opt<std::string> timed(
    "timings", cl::value_desc("DIR"), cl::sub(command),
    cl::desc("Read DIR/candidateN.json, from vkc-run bench --profile --json"));

cl::opt<bool> estimates("estimates", cl::sub(command),
                        cl::desc("Only print the estimated cost of each candidate, as JSON"));

/// With every default filled in, for bench/fit_costs.py.
cl::opt<bool> printTarget("print-target", cl::Hidden, cl::sub(command));

std::string candidatePath(llvm::StringRef directory, unsigned number, llvm::StringRef extension) {
  return concat(directory, "/candidate", number, extension);
}

Error compileCandidate(CompileOptions options, unsigned number, llvm::StringRef directory) {
  Target& target = options.targets.front();
  options.passes.target.tuning = target.tuning = {.candidate = number};
  // One program, so that the timings are sure to be that one's.
  if (!options.subgroupSize) {
    options.subgroupSize = target.subgroupSizes.empty() ? 0 : target.subgroupSizes.front();
  }
  return compileToFile([&] { return flags.loadModule(model); }, options,
                       candidatePath(directory, number, ".vkb"));
}

/// Adds the median time of each problem in the bundle at `path`.
Error record(const std::string& path, ArrayRef<double> microseconds, Timings& timings) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) return fail(path, ": ", file.getError().message());
  const auto* bytes = reinterpret_cast<const uint8_t*>((*file)->getBufferStart());
  flatbuffers::Verifier verifier(
      bytes, std::min<size_t>((*file)->getBufferSize(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!vkb::VerifyBundleBuffer(verifier) || vkb::GetBundle(bytes)->programs()->size() != 1) {
    return fail(path, ": it is not a bundle that `vkc tune --emit` wrote");
  }
  const vkb::Bundle& bundle = *vkb::GetBundle(bytes);
  const auto& schedules = *bundle.programs()->Get(0)->schedules();
  uint32_t index = 0;
  while (!method.empty() && index < bundle.methods()->size() &&
         bundle.methods()->Get(index)->name()->str() != method) {
    ++index;
  }
  if (index >= schedules.size() ||
      schedules.Get(index)->dispatches()->size() != microseconds.size()) {
    return fail(path, ": its timings are those of another bundle or method");
  }

  // By problem and configuration, and then by slice.
  std::map<std::pair<std::string, std::string>, std::map<std::string, std::vector<double>>> samples;
  for (uint32_t i = 0; i < microseconds.size(); ++i) {
    const auto* list = schedules.Get(index)->dispatches()->Get(i)->notes();
    std::map<std::string, std::string> notes;
    for (uint32_t n = 0; list && n < list->size(); ++n) {
      notes[list->Get(n)->key()->str()] = list->Get(n)->value()->str();
    }
    if (notes.contains("problem")) {
      samples[{notes["problem"], notes["configuration"]}][notes["slice"]].push_back(
          microseconds[i]);
    }
  }
  for (auto& [key, slices] : samples) {
    double total = 0;
    for (auto& [slice, times] : slices) total += lite::quantile(times, 0.5);
    timings[key.first].emplace(key.second, total);
  }
  return Error::success();
}

/// The relative L2 distance between the floating outputs of two runs.
double distance(ArrayRef<lite::HostTensor> a, ArrayRef<lite::HostTensor> b) {
  double difference = 0;
  double size = 0;
  for (auto [x, y] : llvm::zip(a, b)) {
    bool half = x.dtype == VKC_DTYPE_FLOAT16;
    if (!half && x.dtype != VKC_DTYPE_FLOAT32) continue;
    DType dtype = half ? DType::F16 : DType::F32;
    auto count = static_cast<int64_t>(x.bytes.size() * 8 / bitWidth(dtype));
    Tensor first(dtype, {count}, x.bytes.data(), nullptr);
    Tensor second(dtype, {count}, y.bytes.data(), nullptr);
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isfinite(first.get(i))) continue;
      difference += std::pow(first.get(i) - second.get(i), 2);
      size += std::pow(first.get(i), 2);
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

Error timeHere(const CompileOptions& options, Timings& timings, std::string& deviceName) {
  llvm::SmallString<128> directory;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("vkc-tune", directory)) {
    return fail("cannot make a temporary folder: ", error.message());
  }
  auto cleanUp = llvm::make_scope_exit([&] { llvm::sys::fs::remove_directories(directory); });

  std::vector<lite::HostTensor> expected;
  for (unsigned number = 0; number < candidates; ++number) {
    if (Error error = compileCandidate(options, number, directory)) return error;
    std::string path = candidatePath(directory, number, ".vkb");
    lite::Session session;
    std::vector<lite::DispatchProfile> profile;
    const lite::SessionOptions wanted = {path, device, method, "", {inputs.begin(), inputs.end()}};
    if (Error error = errorOf(session.open(wanted, /*inventInputs=*/true))) return error;
    if (Error error = errorOf(session.run())) return error;
    if (Error error = errorOf(lite::profileMethod(session.method(), kProfiledRuns, profile)))
      return error;

    deviceName = session.context().deviceName();
    if (number == 0) expected = session.outputs();
    if (double apart = distance(expected, session.outputs()); !(apart <= kLargestDisagreement)) {
      llvm::errs() << "warning: candidate " << number << " is left out: its outputs differ from the"
                   << " first one's by " << apart << "; `vkc verify` can find the node\n";
      continue;
    }
    std::vector<double> microseconds;
    for (const lite::DispatchProfile& dispatch : profile)
      microseconds.push_back(dispatch.microseconds);
    if (Error error = record(path, microseconds, timings)) return error;
    llvm::sys::fs::remove(path);
  }
  return Error::success();
}

Error readTimings(Timings& timings, std::string& deviceName) {
  unsigned number = 0;
  do {
    Expected<Profile> profile = loadProfile(candidatePath(timed, number, ".json"));
    if (!profile) return profile.takeError();
    deviceName = profile->device;
    if (Error error = record(candidatePath(timed, number, ".vkb"), profile->microseconds, timings))
      return error;
  } while (llvm::sys::fs::exists(candidatePath(timed, ++number, ".vkb")));
  return Error::success();
}

Error printEstimates(const CompileOptions& options) {
  PassOptions passes = options.passes;
  if (options.subgroupSize)
    passes.target = narrowedTo(passes.target, bestVariant(passes.target, *options.subgroupSize));
  Expected<Module> module = flags.loadModule(model);
  if (!module) return module.takeError();
  const auto precedes = [](const NamedPass& pass) { return pass.run != selectKernels; };
  if (Error error = runPasses(*module, pipeline().take_while(precedes), passes)) return error;

  const Variant variant = variantsOf(passes.target).front();
  Timings costs;
  for (const Function& function : module->functions) {
    for (const Node* node : function.nodes()) {
      if (!node->isComputed() || costs.contains(tuningKey(*node, 0))) continue;
      for (const Ranking& ranking : rankKernels(*node, passes.target, variant)) {
        for (const auto& [choice, cost] : ranking.entries) costs[ranking.key][choice.name()] = cost;
      }
    }
  }
  llvm::outs() << writeEstimates(costs);
  return Error::success();
}

Error run() {
  if (!estimates && !printTarget && emit.empty() == output.empty())
    return failUsage("give either -o tuning.json or --emit DIR");
  if (candidates == 0) return failUsage("--candidates must be at least 1");
  Expected<CompileOptions> options = flags.options();
  if (!options) return options.takeError();
  if (options->targets.size() != 1) return failUsage("tune one --target at a time");

  if (printTarget) {
    llvm::outs() << writeTarget(options->targets.front());
    return Error::success();
  }
  if (estimates) return printEstimates(*options);
  if (!emit.empty()) {
    if (std::error_code error = llvm::sys::fs::create_directories(emit)) {
      return fail(emit, ": ", error.message());
    }
    for (unsigned number = 0; number < candidates; ++number) {
      if (Error error = compileCandidate(*options, number, emit)) return error;
    }
    return Error::success();
  }
  Timings timings;
  std::string deviceName;
  if (Error error = timed.empty() ? timeHere(*options, timings, deviceName)
                                  : readTimings(timings, deviceName))
    return error;
  const Tuning& earlier = options->targets.front().tuning;
  if (!earlier.device.empty() && earlier.device != deviceName) {
    return fail(earlier.path, " was timed on ", earlier.device, ", not on ", deviceName,
                "; leave out --tuning to start a file for this device");
  }
  return replaceFile(output, [&](llvm::raw_ostream& out) {
    out << writeTuning(timings, deviceName, earlier);
    return Error::success();
  });
}

}  // namespace
}  // namespace vkc
