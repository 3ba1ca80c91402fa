// Convolutions, and the inverse of cutting an image into windows.

#include "compiler/import/onnx/operation.h"
#include "compiler/import/onnx/operators/window.h"

namespace vkc::onnx {
namespace {

Value transposedConvolution(const Operation& n) {
  const Shape sizes = spatialSizes(n[0]);
  Window window(n, spatialSizes(n[1]));
  refuseUnless(window.rank() == sizes.size(), "its input and its weight differ in rank");
  Shape extra = windowAttribute(n, "output_padding", window.rank(), 0);
  const StringRef mode = n.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  const Sizes wanted = n.integers("output_shape");
  refuseUnless(wanted.empty() || wanted.size() >= window.rank(), "its output_shape is too short");
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (!wanted.empty() || mode.contains("SAME")) {
      const IntExpr size = wanted.empty() ? sizes[axis] * window.stride[axis]
                                          : IntExpr(wanted[wanted.size() - window.rank() + axis]);
      const IntExpr total =
          (sizes[axis] - 1) * window.stride[axis] + window.span(axis) + extra[axis] - size;
      window.before[axis] = floorDiv(max(total, 0) + (mode == "SAME_UPPER" ? 0 : 1), 2);
      window.after[axis] = total - window.before[axis];
    }
    // ATen takes as much off the end as off the start.
    extra[axis] = extra[axis] + window.before[axis] - window.after[axis];
  }
  return n[0].call("aten.convolution", {n[1], n.optional(2), window.stride, window.before,
                                        window.dilation, true, extra, n.integer("group", 1)});
}

Value deformableConvolution(const Operation& n) {
  const Window window(n, spatialSizes(n[1]));
  refuseUnless(window.rank() == 2, "it needs images");
  const Value bias = n.has(3) ? n[3] : n.b.full({n[1].size(0)}, 0, n[0].dtype());
  return pad(n[0], window.before, window.after)
      .call("torchvision.deform_conv2d",
            {n[1], n[2], n.optional(4), bias, window.stride[0], window.stride[1], 0, 0,
             window.dilation[0], window.dilation[1], n.integer("group", 1),
             n.integer("offset_group", 1), n.has(4)});
}

Values causalConvolution(const Operation& n) {
  const Value& x = n[0];
  const int64_t dilation = n.integer("dilation", 1);
  const IntExpr history = (n[1].size(2) - 1) * dilation;
  const Value whole = n.has(3) ? join({n[3], x}, 2) : pad(x, {history}, {0});
  const Value y = x.size(2) == 0 ? x
                                 : whole.call("aten.convolution",
                                              {n[1], n.optional(2), 1, 0, dilation, false, 0,
                                               staticSize(x.size(1), "the number of channels")});
  const bool isPlain = n.choice("activation", {"none", "silu", "swish"}) == "none";
  return {isPlain ? y : y.call("aten.silu"), slice(whole, 2, x.size(2))};
}

/// ATen's is for two axes. With a width of 1 it does any one, so the axes are done in turn.
Value columnsToImage(const Operation& n) {
  const Shape sizes = n.sizes(1);
  const Window window(n, n.sizes(2));
  const size_t rank = window.rank();
  refuseUnless(sizes.size() == rank && n[0].rank() == 3, "its shapes do not agree");
  Shape padded;
  Shape counts;
  for (size_t axis = 0; axis < rank; ++axis) {
    padded.push_back(sizes[axis] + window.before[axis] + window.after[axis]);
    counts.push_back(floorDiv(padded.back() - window.span(axis), window.stride[axis]) + 1);
  }
  const Shape leading = {n[0].size(0), floorDiv(n[0].size(1), elementCount(window.size))};
  Value x = reshape(n[0], joined(joined({elementCount(leading)}, window.size), counts));
  for (size_t axis = 0; axis < rank; ++axis) {
    // What is left of the kernel comes first, then what is left of the placements.
    const Value last = moveAxis(moveAxis(x, 1, -1), static_cast<int64_t>(rank - axis), -1);
    const Shape others = removed(last.shape(), last.rank() - 2, 2);
    const Value line =
        reshape(last, {elementCount(others), window.size[axis], counts[axis]})
            .call("aten.col2im",
                  {Shape{padded[axis], 1}, Shape{window.size[axis], 1},
                   Shape{window.dilation[axis], 1}, 0, Shape{window.stride[axis], 1}});
    x = slice(reshape(line, joined(others, padded[axis])), -1, window.before[axis],
              window.before[axis] + sizes[axis]);
  }
  return reshape(x, joined(leading, sizes));
}

}  // namespace

void addConvolution(OperatorTable& table) {
  table.add("Conv", [](const Operation& n) { return convolve(n, n[0], n[1], n.optional(2)); });
  table.add("ConvTranspose", transposedConvolution);
  table.add("DeformConv", deformableConvolution, "Two spatial axes.");
  table.add("CausalConvWithState", causalConvolution);
  table.add("Col2Im", columnsToImage, "At most three spatial axes.");
}

}  // namespace vkc::onnx
