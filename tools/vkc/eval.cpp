// vkc eval: runs a model as it is imported on the CPU evaluator, which tests a lowering alone.
#include "compiler/ir/evaluator/evaluate.h"
#include "runtime-lite/tools/npy.h"
#include "tools/vkc/import_flags.h"
#include "tools/vkc/loaded_method.h"
#include "tools/vkc/model_inputs.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("eval", "Run a model on the CPU evaluator, slowly, with no GPU", run);
ModelInputFlags model(command);
ImportFlags flags(command);
cl::opt<std::string> directory("o", cl::Required, cl::desc("Where to write output0.npy and so on"),
                               cl::value_desc("directory"), cl::sub(command));

Error run() {
  Expected<Module> module = flags.loadModule(model.path());
  if (!module) return module.takeError();
  Expected<unsigned> method = model.findMethod(*module);
  if (!method) return method.takeError();
  const Function& function = module->functions[*method];
  Expected<std::vector<Tensor>> inputs = model.readInputs(function);
  if (!inputs) return inputs.takeError();

  std::vector<Tensor> states = initialStates(*module);
  Expected<std::vector<Tensor>> outputs = evaluateFunction(function, *inputs, states);
  if (!outputs) return outputs.takeError();
  std::vector<lite::HostTensor> arrays;
  for (const Tensor& output : *outputs) {
    const vkc_dtype dtype = boundaryType(output.dtype());
    arrays.push_back({dtype, output.shape().vec(), withType(output, dtypeOf(dtype)).bytes().vec()});
  }
  return errorOf(lite::writeOutputs(directory, arrays));
}

}  // namespace
}  // namespace vkc
