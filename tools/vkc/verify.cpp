// vkc verify: compiles a model, runs it here, and checks each node against the CPU evaluator.
#include <algorithm>

#include "compiler/diagnose/departure.h"
#include "compiler/ir/core/random_tensor.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/spirv/glsl.h"
#include "compiler/target/target_file.h"
#include "tools/vkc/compile_flags.h"
#include "tools/vkc/loaded_method.h"
#include "tools/vkc/model_inputs.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

constexpr unsigned kMostRepeats = 1'000'000;

Error run();
Command command("verify", "Name the first node whose GPU result departs from the CPU's", run);
ModelInputFlags model(command);
CompileFlags flags(command);
DeviceFlag device(command);
llvm::cl::opt<unsigned> repeat("repeat", llvm::cl::init(1), llvm::cl::value_desc("N"),
                               llvm::cl::desc("Run the inputs N times, keeping the state"),
                               llvm::cl::sub(command));

/// Floats are random. Integers and bools are 1, which suits an index and a mask.
std::vector<Tensor> inventInputs(const Function& function) {
  // Leaves a partial vector, and is small enough for the CPU.
  constexpr int64_t kUsualSize = 35;
  auto valueOf = [&](unsigned id) {
    const Symbol& symbol = function.symbols[id];
    return std::clamp(symbol.fromData ? 0 : kUsualSize, symbol.range.min, symbol.range.max);
  };
  std::vector<Tensor> inputs;
  for (const Port& port : function.inputs) {
    std::vector<int64_t> shape;
    for (const IntExpr& extent : port.node->shape) {
      shape.push_back(extent.evaluate([&](const Atom& symbol) { return valueOf(symbol.id); }));
    }
    Tensor input = randomTensor(dtypeOf(boundaryType(port.dtype)), shape, inputs.size());
    if (scalarTypeOf(port.dtype) != ScalarType::Float) {
      for (int64_t i = 0; i < input.elementCount(); ++i) input.set(i, 1);
    }
    inputs.push_back(input);
  }
  for (unsigned id = 0; id < function.symbols.size(); ++id) {
    const Symbol& symbol = function.symbols[id];
    if (!symbol.fromData || symbol.position >= inputs[symbol.input].elementCount()) continue;
    inputs[symbol.input].set(symbol.position, static_cast<double>(valueOf(id)));
  }
  return inputs;
}

using Context = std::unique_ptr<vkc_context, void (*)(vkc_context*)>;

Expected<Context> openDevice() {
  vkc_context_options options = vkc_context_options_default();
  if (!device.empty()) options.device = device.c_str();
  vkc_context* context = nullptr;
  if (Error error = errorOf(vkc_context_create(&options, &context))) return error;
  return Context(context, vkc_context_destroy);
}

Expected<std::vector<Inputs>> readRuns(const Function& function) {
  Expected<std::vector<Inputs>> samples =
      model.hasInputs() ? model.readSamples(function) : std::vector<Inputs>{inventInputs(function)};
  if (!samples) return samples.takeError();
  std::vector<Inputs> runs;
  for (unsigned round = 0; round < repeat; ++round) llvm::append_range(runs, *samples);
  return runs;
}

/// The model as it is imported, but with the rounding that the user has asked for.
Expected<Module> loadReference(PassOptions options) {
  Expected<Module> module = flags.ImportFlags::loadModule(model.path());
  if (!module || (options.quantization == Quantization::None && !options.bits)) return module;
  // The compilation itself gives the warnings.
  options.warn = PassOptions().warn;
  options.target.features = spirv::compilableFeatures(options.target.features);
  const NamedPass* last = llvm::find_if(
      pipeline(), [](const NamedPass& pass) { return pass.run == quantizeActivations; });
  if (Error error = runPasses(*module, {pipeline().begin(), last + 1}, options)) return error;
  return module;
}

Error run() {
  Expected<CompileOptions> options = flags.options();
  if (!options) return options.takeError();
  if (options->targets.size() > 1) return failUsage("verify takes one --target at a time");
  if (repeat == 0 || repeat > kMostRepeats) {
    return failUsage("--repeat must be from 1 to ", kMostRepeats);
  }
  Expected<Module> module = flags.loadModule(model.path(), model.method());
  if (!module) return module.takeError();
  Expected<unsigned> method = model.findMethod(*module);
  if (!method) return method.takeError();
  const Function& function = module->functions[*method];
  const std::string methodName = function.name;
  Expected<std::vector<Inputs>> runs = readRuns(function);
  if (!runs) return runs.takeError();

  Expected<Module> reference = loadReference(options->passes);
  if (!reference) return reference.takeError();
  std::vector<Tensor> states = initialStates(*reference);
  const auto runReference = [&](ArrayRef<Tensor> inputs) -> Expected<std::vector<Tensor>> {
    auto outputs = evaluateFunction(reference->functions[*method], inputs, states);
    if (outputs || model.hasInputs()) return outputs;
    return fail(toString(outputs.takeError()),
                "; the inputs were made up, so give real ones with -i");
  };

  ProbedMethod probed;
  Module compiled;
  options->afterPasses = [&](Module& lowered) {
    const Target& target = options->targets.empty() ? defaultTarget() : options->targets.front();
    return ProbedMethod::addProbes(lowered, *method, target).moveInto(probed);
  };
  options->afterCodegen = [&](Module lowered) { compiled = std::move(lowered); };
  Expected<std::string> bundle = compileToBytes([&] { return std::move(module); }, *options);
  if (!bundle) return bundle.takeError();
  Expected<Context> context = openDevice();
  if (!context) return context.takeError();
  Expected<LoadedMethod> loaded =
      LoadedMethod::load(context->get(), std::move(*bundle), methodName);
  if (!loaded) return loaded.takeError();
  llvm::outs() << "program " << vkc_model_program_name(loaded->model()) << " on "
               << vkc_context_device_name(context->get()) << '\n';
  llvm::outs().flush();

  const auto runOnGpu = [&](ArrayRef<Tensor> inputs) { return loaded->run(inputs); };
  Expected<std::string> summary = probed.compare(compiled, *runs, runOnGpu, runReference);
  if (!summary) return fail(model.path(), ": ", toString(summary.takeError()));
  llvm::outs() << *summary << '\n';
  return Error::success();
}

}  // namespace
}  // namespace vkc
