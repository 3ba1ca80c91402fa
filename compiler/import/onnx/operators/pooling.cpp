// Pooling. ATen's operators do the usual windows, and views of a padded input the rest.

#include "compiler/import/onnx/operation.h"
#include "compiler/import/onnx/operators/window.h"

namespace vkc::onnx {
namespace {

struct Pool {
  explicit Pool(const Operation& n)
      : sizes(spatialSizes(n[0])),
        window(Window::over(n, windowAttribute(n, "kernel_shape", sizes.size(), 1), sizes)),
        ceilMode(n.flag("ceil_mode")) {
    refuseUnless(sizes.size() <= 3, "it has more than three spatial axes");
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const IntExpr& stride = window.stride[axis];
      const IntExpr room =
          sizes[axis] + window.before[axis] + window.after[axis] - window.span(axis);
      // The last window may hang over the padding, but not start in it.
      const IntExpr steps =
          min(ceilDiv(room, stride), ceilDiv(sizes[axis] + window.before[axis], stride) - 1);
      overhang.push_back(ceilMode ? steps * stride - room : 0);
      reach.push_back(window.after[axis] + overhang.back());
    }
  }

  bool isSymmetric() const { return window.before == window.after; }

  /// The sum of each window over the last axes of `padded`.
  Value sums(Value padded) const {
    const int64_t first = padded.rank() - std::ssize(sizes);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      padded = padded.call("aten.unfold", {first + axis, window.span(axis), window.stride[axis]});
      padded = slice(padded, -1, 0, kMaxInt, window.dilation[axis].offset());
    }
    return sum(padded, axesFrom(first + std::ssize(sizes), padded.rank()));
  }

  Shape sizes;
  Window window;
  bool ceilMode;
  /// How far the last window ends past the padding, and past the input.
  Shape overhang, reach;
};

Value averagePool(const Operation& n) {
  const Pool pool(n);
  const Window& window = pool.window;
  const Shape none(window.rank(), 0);
  const bool countsPadding = n.flag("count_include_pad");
  const bool isDilated = window.dilation != Shape(window.rank(), 1);
  if (pool.isSymmetric() && !isDilated) {
    return n[0].call(concat("aten.avg_pool", window.rank(), "d"),
                     {window.size, window.stride, window.before, pool.ceilMode, countsPadding});
  }
  const Value counted =
      pad(n.b.full(pool.sizes, 1, DType::F32), window.before, window.after, countsPadding ? 1 : 0);
  const Value totals = pool.sums(pad(cast(n[0], DType::F32), window.before, pool.reach));
  // ONNX's reference counts what hangs over the padding too. PyTorch does not, and has no dilation.
  const Value counts =
      pool.sums(pad(counted, none, pool.overhang, countsPadding && isDilated ? 1 : 0));
  return cast(totals / counts, n[0].dtype());
}

Value powerOfSize(const Operation& n) {
  return cast(n[0], DType::F32)
      .call("aten.abs")
      .call("aten.pow.Tensor_Scalar", {n.integer("p", 2)});
}

Value rootOf(const Operation& n, const Value& total) {
  return cast(total.call("aten.pow.Tensor_Scalar", {1 / static_cast<double>(n.integer("p", 2))}),
              n[0].dtype());
}

Value lpPool(const Operation& n) {
  const Pool pool(n);
  return rootOf(n, pool.sums(pad(powerOfSize(n), pool.window.before, pool.reach)));
}

/// From positions in one padded channel, as ATen gives them, to positions in the whole input.
Value wholePositions(const Operation& n, Value inChannel, const Shape& padded, const Shape& shift) {
  const Shape sizes = spatialSizes(n[0]);
  const Shape channels = joined({n[0].size(0), n[0].size(1)}, Shape(sizes.size(), 1));
  Value position = reshape(n.b.arange(elementCount(channels)), channels) * elementCount(sizes);
  for (size_t axis = sizes.size(); axis-- > 0;) {
    const Value index = inChannel.call("aten.remainder.Scalar", {padded[axis]}) - shift[axis];
    position = position + index * elementCount(n.flag("storage_order")
                                                   ? ArrayRef(sizes).take_front(axis)
                                                   : ArrayRef(sizes).drop_front(axis + 1));
    inChannel = inChannel / padded[axis];
  }
  return position;
}

Values maxPool(const Operation& n) {
  const Pool pool(n);
  const Window& window = pool.window;
  const bool isPadded = !pool.isSymmetric();
  const Operand lowest = n[0].isFloat() ? Operand(-kInfinity) : Operand(n[0].type().least());
  const Value x = isPadded ? pad(n[0], window.before, pool.reach, lowest) : n[0];
  const Shape none(window.rank(), 0);
  // ATen has none for one axis, so the channels stand in for a height.
  const auto raised = [&](const Shape& list, int64_t neutral) {
    return list.size() == 1 ? joined({neutral}, list) : list;
  };
  Values results = n.b.callForMany(
      window.rank() == 3 ? "aten.max_pool3d_with_indices" : "aten.max_pool2d_with_indices",
      {x, raised(window.size, 1), raised(window.stride, 1),
       raised(isPadded ? none : window.before, 0), raised(window.dilation, 1),
       pool.ceilMode && !isPadded},
      {x.dtype(), DType::I64});
  if (n.wants(1))
    results[1] = wholePositions(n, results[1], spatialSizes(x), isPadded ? window.before : none);
  return results;
}

Value maxUnpool(const Operation& n) {
  const Shape sizes = spatialSizes(n[0]);
  const Window window(n, windowAttribute(n, "kernel_shape", sizes.size(), 1));
  Shape shape = {n[0].size(0), n[0].size(1)};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    shape.push_back((sizes[axis] - 1) * window.stride[axis] + window.size[axis] -
                    window.before[axis] - window.after[axis]);
  }
  if (n.has(2)) shape = n.sizes(2);
  const Value zeros = reshape(n.b.full(shape, 0, n[0].dtype()), {-1});
  return reshape(zeros.call("aten.index_put", {Values{n[1]}, n[0]}), shape);
}

Sizes spatialAxes(const Operation& n) { return axesFrom(2, std::ssize(spatialSizes(n[0])) + 2); }

}  // namespace

void addPooling(OperatorTable& table) {
  constexpr llvm::StringLiteral kLimit = "At most three spatial axes.";
  table.add("AveragePool", averagePool, kLimit);
  table.add("LpPool", lpPool, kLimit);
  table.add("MaxPool", maxPool, kLimit);
  table.add("MaxUnpool", maxUnpool);
  table.add("GlobalAveragePool",
            [](const Operation& n) { return mean(n[0], spatialAxes(n), true); });
  table.add("GlobalMaxPool", [](const Operation& n) {
    return n[0].call("aten.amax", {spatialAxes(n), true});
  });
  table.add("GlobalLpPool", [](const Operation& n) {
    return rootOf(n, sum(powerOfSize(n), spatialAxes(n), true));
  });
}

}  // namespace vkc::onnx
