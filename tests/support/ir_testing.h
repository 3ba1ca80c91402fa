// Small helpers for tests of the IR.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"

namespace vkc {

/// An error ends the test, with its message.
inline void must(Error error) {
  if (error) throw std::runtime_error(toString(std::move(error)));
}
template <typename T>
T must(Expected<T> value) {
  must(value.takeError());
  return std::move(*value);
}

std::string textOf(const Module& module, int64_t maxElements = INT64_MAX);

/// What the evaluator makes of the first method: its outputs, then the states after it.
std::vector<Tensor> firstRun(const Module& module, ArrayRef<Tensor> inputs);

/// Says where `actual` first departs from `expected`, or nothing if it does not. Integers, NaNs and
/// infinities must be the same. Other floats may differ by `tolerance` times the larger of 1 and
/// the largest that is expected.
std::string difference(const Tensor& expected, const Tensor& actual, double tolerance);
std::string difference(ArrayRef<Tensor> expected, ArrayRef<Tensor> actual, double tolerance);

}  // namespace vkc
