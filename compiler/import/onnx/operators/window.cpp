#include "compiler/import/onnx/operators/window.h"

namespace vkc::onnx {

Shape windowAttribute(const Operation& n, StringRef name, size_t count, int64_t least) {
  constexpr int64_t kGreatest = 1 << 24;
  Sizes values = n.integers(name);
  if (values.empty()) values.assign(count, least);
  refuseUnless(
      values.size() == count &&
          llvm::all_of(values, [&](int64_t value) { return value >= least && value <= kGreatest; }),
      "its ", name, " should be ", count, " numbers from ", least, " to ", kGreatest);
  return {values.begin(), values.end()};
}

Window::Window(const Operation& n, Shape kernel)
    : size(std::move(kernel)),
      stride(windowAttribute(n, "strides", rank(), 1)),
      dilation(windowAttribute(n, "dilations", rank(), 1)) {
  const Shape pads = windowAttribute(n, "pads", 2 * rank(), 0);
  before = removed(pads, rank(), rank());
  after = removed(pads, 0, rank());
}

Window Window::over(const Operation& n, Shape kernel, const Shape& sizes) {
  refuseUnless(kernel.size() == sizes.size(), "its kernel ", kernel, " does not suit the sizes ",
               sizes);
  Window window(n, std::move(kernel));
  const StringRef mode = n.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  for (size_t axis = 0; axis < window.rank() && mode.contains("SAME"); ++axis) {
    const IntExpr& stride = window.stride[axis];
    const IntExpr total =
        max((ceilDiv(sizes[axis], stride) - 1) * stride + window.span(axis) - sizes[axis], 0);
    window.before[axis] = mode == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
    window.after[axis] = total - window.before[axis];
  }
  return window;
}

Shape spatialSizes(const Value& x) {
  refuseUnless(x.rank() >= 3, "it needs a batch, channels and at least one more axis, not ",
               x.shape());
  return removed(x.shape(), 0, 2);
}

Value convolve(const Operation& n, const Value& x, const Value& weight, const Value& bias) {
  const Window window = Window::over(n, spatialSizes(weight), spatialSizes(x));
  const bool isSymmetric = window.before == window.after;
  const Value padded = isSymmetric ? x : pad(x, window.before, window.after);
  return padded.call("aten.convolution",
                     {weight, bias, window.stride, isSymmetric ? window.before : Shape{0},
                      window.dilation, false, 0, n.integer("group", 1)});
}

}  // namespace vkc::onnx
