#include "compiler/diagnose/deviation.h"

#include <algorithm>
#include <cmath>

#include "compiler/support/error.h"
#include "llvm/Support/Format.h"

namespace vkc {

std::string roughly(double value) { return concat(llvm::format("%.3g", value)); }

std::string Deviation::text() const {
  return std::isinf(error) ? worst : concat("relative error ", roughly(error), "; ", worst);
}

Deviation deviationOf(const Tensor& expected, const Tensor& actual, double leastScale) {
  if (expected.shape() != actual.shape()) return {INFINITY, "the shapes differ"};
  const bool isFloat = scalarTypeOf(expected.dtype()) == ScalarType::Float;
  const int64_t count = expected.elementCount();
  double squaredError = 0;
  double squaredSize = 0;
  double largestGap = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double want = expected.get(i);
    const double got = actual.get(i);
    if (std::isfinite(want)) squaredSize += want * want;
    if (want == got || (std::isnan(want) && std::isnan(got))) continue;
    const double gap = isFloat && !std::isnan(want - got) ? std::abs(want - got) : INFINITY;
    squaredError += gap * gap;
    if (gap > largestGap) worst = i;
    largestGap = std::max(largestGap, gap);
  }
  if (largestGap == 0) return {};
  const double scale = std::max(squaredSize, leastScale * leastScale * static_cast<double>(count));
  const char* digits = isFloat ? "%.7g" : "%.0f";
  return {std::sqrt(scale > 0 ? squaredError / scale : squaredError),
          concat("element ", worst, " is ", llvm::format(digits, actual.get(worst)), ", not ",
                 llvm::format(digits, expected.get(worst)))};
}

}  // namespace vkc
