// Reductions, running totals and the largest elements.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

/// A tensor, and the axes to reduce: never none, but for a scalar.
struct Reduction {
  explicit Reduction(const Operation& n)
      : x(n[0]), axes(n.integers("axes", 1)), keepsDims(n.flag("keepdims", true)) {
    for (int64_t& axis : axes) axis = x.axis(axis);
    if (!axes.empty()) return;
    if (n.flag("noop_with_empty_axes")) {
      // What the operator does before and after the reduction still applies.
      x = unsqueeze(x, 0);
      keepsDims = false;
    }
    axes = axesFrom(0, n.flag("noop_with_empty_axes") ? 1 : x.rank());
  }

  Value by(StringRef op) const { return x.call(op, {axes, keepsDims}); }
  Value sumOf(const Value& terms) const { return sum(terms, axes, keepsDims); }

  Value x;
  Sizes axes;
  bool keepsDims;
};

Value product(const Operation& n) {
  Reduction over(n);
  std::sort(over.axes.rbegin(), over.axes.rend());
  for (const int64_t axis : over.axes)
    over.x = over.x.call("aten.prod.dim_int", {axis, over.keepsDims});
  return over.x;
}

Value positionOfExtreme(const Operation& n, StringRef op) {
  const unsigned axis = n[0].axis(n.integer("axis", 0));
  const bool isLast = n.flag("select_last_index");
  const Value position =
      (isLast ? flip(n[0], axis) : n[0]).call(op, {axis, n.flag("keepdims", true)}, DType::I64);
  return isLast ? position * -1 + (n[0].size(axis) - 1) : position;
}

Value running(const Operation& n, StringRef op, int64_t identity) {
  const unsigned axis = n[0].axis(n.integer(1));
  Value x = n.flag("reverse") ? flip(n[0], axis) : n[0];
  if (n.flag("exclusive")) {
    const Shape none(x.rank(), 0);
    x = pad(x, replaced(none, axis, 1), replaced(none, axis, -1), identity);
  }
  x = x.call(op, {axis});
  return n.flag("reverse") ? flip(x, axis) : x;
}

Values topK(const Operation& n) {
  const unsigned axis = n[0].axis(n.integer("axis", -1));
  const IntExpr count = n.has(1) ? n.size(1, Range{0, n[0].size(axis).max()}) : n.integer("k");
  return n.b.callForMany("aten.topk", {n[0], count, axis, n.flag("largest", true)},
                         {n[0].dtype(), DType::I64});
}

}  // namespace

void addReduction(OperatorTable& table) {
  table.add("ReduceSum",
            [](const Operation& n) { return Reduction(n).by("aten.sum.dim_IntList"); });
  table.add("ReduceMean", [](const Operation& n) { return Reduction(n).by("aten.mean.dim"); });
  table.add("ReduceMax", [](const Operation& n) {
    return Reduction(n).by(n[0].dtype() == DType::Bool ? "aten.any.dims" : "aten.amax");
  });
  table.add("ReduceMin", [](const Operation& n) {
    return Reduction(n).by(n[0].dtype() == DType::Bool ? "aten.all.dims" : "aten.amin");
  });
  table.add("ReduceProd", product);
  table.add("ReduceL1", [](const Operation& n) {
    const Reduction over(n);
    return over.sumOf(over.x.call("aten.abs"));
  });
  table.add("ReduceL2", [](const Operation& n) {
    const Reduction over(n);
    return over.x.call("aten.linalg_vector_norm", {2, over.axes, over.keepsDims});
  });
  table.add("ReduceSumSquare", [](const Operation& n) {
    const Reduction over(n);
    return over.sumOf(over.x * over.x);
  });
  table.add("ReduceLogSum", [](const Operation& n) {
    return cast(cast(Reduction(n).by("aten.sum.dim_IntList"), DType::F32).call("aten.log"),
                n[0].dtype());
  });
  table.add("ReduceLogSumExp", [](const Operation& n) {
    const Reduction over(n);
    return logSumExp(over.x, over.axes, over.keepsDims);
  });
  table.add("ArgMax", [](const Operation& n) { return positionOfExtreme(n, "aten.argmax"); });
  table.add("ArgMin", [](const Operation& n) { return positionOfExtreme(n, "aten.argmin"); });
  table.add("CumSum", [](const Operation& n) { return running(n, "aten.cumsum", 0); });
  table.add("CumProd", [](const Operation& n) { return running(n, "aten.cumprod", 1); });
  table.add("LogCumSumExp", [](const Operation& n) {
    return n[0].call("aten.logcumsumexp", {n.integer("axis", 0)});
  });
  table.add("TopK", topK);
}

}  // namespace vkc::onnx
