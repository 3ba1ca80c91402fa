// The sliding window that ONNX's convolutions and poolings describe with the same attributes.
#pragma once

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {

/// The attribute `name`, which has `count` values of at least `least`, or is left out for `least`.
Shape windowAttribute(const Operation& n, StringRef name, size_t count, int64_t least);

/// Each list has a value for each spatial axis.
struct Window {
  /// With the padding that the node lists, or none.
  Window(const Operation& n, Shape kernel);
  /// With the padding that `auto_pad` gives an input of these sizes.
  static Window over(const Operation& n, Shape kernel, const Shape& sizes);

  size_t rank() const { return size.size(); }
  IntExpr span(size_t axis) const { return (size[axis] - 1) * dilation[axis] + 1; }

  Shape size, stride, dilation, before, after;
};

/// The sizes after the batch and the channels.
Shape spatialSizes(const Value& x);

/// Conv with these in place of the node's inputs. `bias` may be false.
Value convolve(const Operation& n, const Value& x, const Value& weight, const Value& bias);

}  // namespace vkc::onnx
