#include "compiler/driver/calibration.h"

#include <cmath>

#include "compiler/diagnose/deviation.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// Ten times what a float32 model may have, since both runs are rounded throughout.
constexpr double kTolerance = 1e-3;
/// A smaller output may be nothing but rounding.
constexpr double kLeastScale = 1e-3;

void include(std::optional<Statistics>& seen, const Statistics& more) {
  seen = seen ? join(*seen, more) : more;
}

bool isFloat64(const Port& port) { return port.dtype == DType::F64; }

/// The evaluator has no float64 arithmetic. Instead, every other element that float32 cannot hold
/// is rounded the wrong way, which moves the outputs about as far as rounding does.
Tensor misrounded(const Tensor& input) {
  if (input.dtype() != DType::F64) return input;
  Tensor result(DType::F64, input.shape().vec());
  for (int64_t i = 0; i < input.elementCount(); ++i) {
    const double exact = input.get(i);
    const auto nearest = static_cast<float>(exact);
    const bool stays = i % 2 != 0 || nearest == exact;
    result.set(i,
               stays ? nearest : std::nextafter(nearest, exact > nearest ? INFINITY : -INFINITY));
  }
  return result;
}

Error checkNarrowing(const Function& method, ArrayRef<Tensor> inputs, ArrayRef<Tensor> outputs,
                     std::vector<Tensor> states) {
  const auto wide = llvm::find_if(method.inputs, isFloat64);
  if (wide == method.inputs.end()) return Error::success();
  const auto moved = llvm::to_vector<4>(llvm::map_range(inputs, misrounded));
  Expected<std::vector<Tensor>> others = evaluateFunction(method, moved, states);
  if (!others) return others.takeError();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (deviationOf(outputs[i], (*others)[i], kLeastScale).error <= kTolerance) continue;
    return fail("the GPU has the float64 input '", wide->name,
                "' as float32, and that moves output '", method.outputs[i].name,
                "'; pass values that need at most 7 digits, such as times since a start");
  }
  return Error::success();
}

}  // namespace

Expected<Calibration> Calibration::run(const Module& imported, ArrayRef<Sample> samples) {
  Calibration calibration;
  for (const Function& method : imported.functions) {
    calibration.seen_.emplace_back(method.nodes().size());
  }
  std::vector<Tensor> states = initialStates(imported);
  for (const Sample& sample : samples) {
    const Function& method = imported.functions[sample.method];
    const auto observe = [&](const Node& node, const Tensor& value) {
      if (node.data || scalarTypeOf(node.dtype) != ScalarType::Float) return;
      include(calibration.seen_[sample.method][node.id], Statistics::of(value));
    };
    const std::vector<Tensor> before = states;
    auto outputs = evaluateFunction(method, sample.inputs, states, observe);
    if (Error error = outputs ? checkNarrowing(method, sample.inputs, *outputs, before)
                              : outputs.takeError()) {
      return fail("sample ", &sample - samples.data() + 1, ": ", toString(std::move(error)));
    }
    for (const Node* node : method.nodes()) {
      if (node->primitive == Primitive::State) observe(*node, states[node->index]);
    }
  }
  return calibration;
}

void Calibration::addTo(Module& imported) const {
  for (auto [method, seen] : llvm::zip(imported.functions, seen_)) {
    for (Node* node : method.nodes()) {
      if (const auto& values = seen[node->id]) include(node->evidence.values, *values);
    }
  }
}

}  // namespace vkc
