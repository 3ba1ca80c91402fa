// How far one tensor is from another.
#pragma once

#include <string>

#include "compiler/ir/core/tensor.h"

namespace vkc {

struct Deviation {
  /// The relative L2 error. It is infinite if an integer, a NaN or an infinity differs.
  double error = 0;
  /// The element that differs most.
  std::string worst;

  std::string text() const;
};

/// An `expected` whose root mean square is below `leastScale` is taken to be that large.
Deviation deviationOf(const Tensor& expected, const Tensor& actual, double leastScale = 0);

/// With three digits.
std::string roughly(double value);

}  // namespace vkc
