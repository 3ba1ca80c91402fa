#include "tests/support/ir_testing.h"

#include <cmath>

#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/ir/text/print.h"

namespace vkc {

std::string difference(const Tensor& expected, const Tensor& actual, double tolerance) {
  if (expected.shape() != actual.shape()) return "the shape differs";
  double largest = 1;
  for (int64_t i = 0; i < expected.elementCount(); ++i) {
    if (std::isfinite(expected.get(i))) largest = std::max(largest, std::abs(expected.get(i)));
  }
  double allowed = scalarTypeOf(expected.dtype()) == ScalarType::Float ? tolerance * largest : 0;
  for (int64_t i = 0; i < expected.elementCount(); ++i) {
    double want = expected.get(i);
    double got = actual.get(i);
    if (want == got || std::abs(want - got) <= allowed || (std::isnan(want) && std::isnan(got))) {
      continue;
    }
    return concat("element ", i, " is ", got, ", not ", want);
  }
  return "";
}

std::vector<Tensor> firstRun(const Module& module, ArrayRef<Tensor> inputs) {
  std::vector<Tensor> states = initialStates(module);
  std::vector<Tensor> results = must(evaluateFunction(module.functions[0], inputs, states));
  results.insert(results.end(), states.begin(), states.end());
  return results;
}

std::string textOf(const Module& module, int64_t maxElements) {
  std::string text;
  llvm::raw_string_ostream out(text);
  printModule(module, out, maxElements);
  return text;
}

std::string difference(ArrayRef<Tensor> expected, ArrayRef<Tensor> actual, double tolerance) {
  if (expected.size() != actual.size()) return "the number of outputs differs";
  for (size_t i = 0; i < expected.size(); ++i) {
    std::string found = difference(expected[i], actual[i], tolerance);
    if (!found.empty()) return concat("output ", i, ": ", found);
  }
  return "";
}

}  // namespace vkc
