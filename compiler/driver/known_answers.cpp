#include "compiler/driver/known_answers.h"

#include <functional>

#include "compiler/diagnose/deviation.h"
#include "compiler/diagnose/full_precision.h"
#include "compiler/ir/core/geometry.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

// Ten times and twice the error that whole models may have. A faulty driver's is far larger.
constexpr float kExactTolerance = 1e-3F;
constexpr float kNarrowTolerance = 2e-2F;
/// Rounded activations differ between GPUs, and between targets that round them and those that
/// don't. A language model magnifies that; zeros and garbage are still off by 1 or more.
constexpr float kByteTolerance = 5e-1F;

/// As the GPU has the input or output.
bundle::KnownAnswer::Value store(const Tensor& tensor, const Port& port,
                                 bundle::DataSection& data) {
  Tensor stored(storedTypeOf(*port.node), tensor.shape().vec());
  for (int64_t i = 0; i < tensor.elementCount(); ++i) stored.set(i, tensor.get(i));
  return {{tensor.shape().begin(), tensor.shape().end()}, data.add(stored.bytes())};
}

bool isNarrow(const Node* node) {
  return node->dtype == DType::F16 || node->dtype == DType::BF16 || isNarrowInteger(node->dtype);
}

/// A device that repeated a ruined answer would pass.
Error checkAgainstFullPrecision(const Module& module, const SelfTest& test,
                                ArrayRef<Tensor> outputs, double tolerance) {
  const Function& method = module.functions[test.method];
  Expected<std::vector<Tensor>> exact = runInFullPrecision(module, method, test.inputs);
  if (!exact) return exact.takeError();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Deviation deviation = deviationOf(withType((*exact)[i], outputs[i].dtype()), outputs[i]);
    if (deviation.error <= tolerance) continue;
    Expected<RangeFaults> faults = RangeFaults::find(module, method, test.inputs);
    if (!faults) return faults.takeError();
    const std::string cause = faults->text();
    return fail("fp16 ruins output '", method.outputs[i].name, "' for these inputs (",
                deviation.text(), "); ",
                cause.empty() ? "give them to --calibrate too, or to `vkc verify`" : cause);
  }
  return Error::success();
}

}  // namespace

Error addKnownAnswer(const Module& module, const CompileOptions& options,
                     bundle::Contents& contents) {
  Expected<SelfTest> test = options.selfTest(module);
  if (!test) return fail("--self-test: ", toString(test.takeError()));
  options.progress("computing the self-test's answer", 0, 0);
  const Function& function = module.functions[test->method];
  std::vector<Tensor> states = initialStates(module);
  Expected<std::vector<Tensor>> outputs = evaluateFunction(function, test->inputs, states);
  if (!outputs) return fail("--self-test: ", toString(outputs.takeError()));

  bundle::KnownAnswer& answer = contents.knownAnswers.emplace_back();
  answer.method = test->method;
  for (auto [input, port] : llvm::zip(test->inputs, function.inputs)) {
    answer.inputs.push_back(store(input, port, contents.data));
  }
  for (auto [output, port] : llvm::zip(*outputs, function.outputs)) {
    answer.outputs.push_back(store(output, port, contents.data));
  }
  answer.tolerance = llvm::any_of(function.nodes(), isNarrow) ? kNarrowTolerance : kExactTolerance;
  if (options.passes.quantization == Quantization::Dq8Q4 ||
      llvm::any_of(function.nodes(), std::mem_fn(&Node::computesBytes))) {
    answer.tolerance = kByteTolerance;
  }
  if (options.passes.precision != Precision::Fp16) return Error::success();
  Error error = checkAgainstFullPrecision(module, *test, *outputs, answer.tolerance);
  return error ? fail("--self-test: ", toString(std::move(error))) : Error::success();
}

}  // namespace vkc
