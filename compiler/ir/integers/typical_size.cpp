#include "compiler/ir/integers/typical_size.h"

#include <algorithm>
#include <cmath>

namespace vkc {

double TypicalSize::operator()(const IntExpr& size) const {
  int64_t value = size.evaluate([&](const Atom& symbol) {
    auto span = static_cast<double>(symbol.range.max - symbol.range.min + 1);
    return symbol.range.min - 1 + std::llround(std::pow(span, fraction));
  });
  // Work that is empty at this size, as a late band is, should suit the sizes at which it runs.
  if (value <= 0 && fraction < 1) return TypicalSize{}(size);
  return static_cast<double>(std::max<int64_t>(value, 1));
}

double costOverSizes(llvm::function_ref<double(TypicalSize)> cost) {
  return std::cbrt(cost({0.5}) * cost({0.75}) * cost({1}));
}

}  // namespace vkc
