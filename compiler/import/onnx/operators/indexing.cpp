// Gathers and scatters. Every index may count from the end.

#include "compiler/import/onnx/operation.h"
#include "compiler/import/onnx/operators/quantized.h"

namespace vkc::onnx {
namespace {

Value gather(const Operation& n) {
  const unsigned axis = n[0].axis(n.integer("axis", 0));
  const Value& indices = n[1];
  if (elementCount(indices.shape()) == 1 && isStatic(indices.shape())) {
    if (const std::optional<IntExpr> index = n.b.elementOf(indices, 0)) {
      const Value picked = pick(n[0], axis, *index);
      return reshape(picked, inserted(picked.shape(), axis, indices.shape()));
    }
  }
  const SignedWeight table(n[0]);
  const Value rows = take(table.levels, axis, indices);
  return table.offset == 0 ? rows : rows.call("aten.add.Scalar", {table.offset}, n[0].dtype());
}

Value fromStart(const Value& indices, const IntExpr& size) {
  return where(indices < 0, indices + size, indices);
}

Value gatherElements(const Operation& n) {
  const unsigned axis = n[0].axis(n.integer("axis", 0));
  return n[0].call("aten.gather", {axis, fromStart(n[1], n[0].size(axis))});
}

/// An index tensor for each of the first `batchAxes` axes, and for each component of the tuples.
Values componentsOf(const Value& tuples, int64_t batchAxes) {
  const int64_t count = staticSize(tuples.size(-1), "the length of an index");
  refuseUnless(batchAxes >= 0 && batchAxes < tuples.rank() && count <= lowering::kMaxTensorRank,
               "its indices have the shape ", tuples.shape());
  Values components;
  for (int64_t axis = 0; axis < batchAxes; ++axis) {
    components.push_back(along(tuples.builder->arange(tuples.size(axis)), axis, tuples.rank() - 1));
  }
  for (int64_t i = 0; i < count; ++i) components.push_back(pick(tuples, -1, i));
  return components;
}

/// The node's reduction as ATen names it; empty for none.
StringRef reductionOf(const Operation& n) {
  static const std::map<StringRef, StringRef> kNames = {{"none", ""},    {"add", "sum"},
                                                        {"mul", "prod"}, {"max", "amax"},
                                                        {"min", "amin"}, {"mean", "mean"}};
  return kNames.at(n.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

Value scatterElements(const Operation& n) {
  const unsigned axis = n[0].axis(n.integer("axis", 0));
  return n[0].call("aten.scatter_reduce.two",
                   {axis, fromStart(n[1], n[0].size(axis)), n[2], reductionOf(n)});
}

/// Python's start::step.
struct Stride {
  IntExpr start;
  int64_t step = 1;
};

/// How `indices` rises along `axis`, if it does so evenly, within `size`, and along no other.
std::optional<Stride> strideOf(const Value& indices, unsigned axis, const IntExpr& size) {
  GraphBuilder& b = *indices.builder;
  const Shape& shape = indices.shape();
  Stride stride;
  if (const Tensor data = b.constantOf(indices); data && data.elementCount() > 0) {
    const int64_t run = elementCount(removed(shape, 0, axis + 1)).offset();
    const int64_t count = shape[axis].offset();
    const auto at = [&](int64_t i) { return std::clamp(data.getInteger(i), -kMaxInt, kMaxInt); };
    stride = {at(0), count > 1 ? at(run) - at(0) : 1};
    for (int64_t i = 0; i < data.elementCount(); ++i) {
      if (at(i) != at(0) + i / run % count * stride.step) return std::nullopt;
    }
  } else {
    const std::optional<IntExpr> formula = b.formulaOf(indices);
    if (!formula) return std::nullopt;
    Indices point(shape.size(), 0);
    stride.start = formula->at(point);
    point[axis] = 1;
    if (shape[axis] != 1) stride.step = (formula->at(point) - stride.start).constant().value_or(0);
    if (*formula != stride.start + IntExpr::coordinate(axis, shape[axis]) * stride.step)
      return std::nullopt;
  }
  if (stride.start.max() < 0) stride.start = stride.start + size;
  const IntExpr last = stride.start + (shape[axis] - 1) * stride.step;
  const bool fits = provablyAtMost(0, stride.start) && provablyAtMost(last + 1, size);
  return stride.step > 0 && fits ? std::optional(stride) : std::nullopt;
}

/// `x` with `part` in the box that `strides` give its axes from `axis` on.
Value withBox(const Value& x, const Value& part, ArrayRef<Stride> strides, unsigned axis = 0) {
  if (axis == strides.size()) return part;
  const auto& [start, step] = strides[axis];
  const IntExpr end = start + (part.size(axis) - 1) * step + 1;
  const Value inner = withBox(slice(x, axis, start, end, step), part, strides, axis + 1);
  if (part.size(axis) == x.size(axis)) return inner;
  return x.call("aten.slice_scatter", {inner, axis, start, end, step});
}

/// Exporters write `x[:, 1:3] = part` with an index for each element. As slices, it needs no
/// indices, no check of them and no search for duplicates.
Value assignedToSlices(const Value& x, const Values& components, const Value& part) {
  if (components.empty() || components[0].rank() != std::ssize(components) ||
      part.shape() != joined(components[0].shape(), removed(x.shape(), 0, components.size()))) {
    return {};
  }
  std::vector<Stride> strides;
  for (unsigned axis = 0; axis < components.size(); ++axis) {
    const std::optional<Stride> stride = strideOf(components[axis], axis, x.size(axis));
    if (!stride) return {};
    strides.push_back(*stride);
  }
  return withBox(x, part, strides);
}

Value scatterSlices(const Operation& n) {
  const Value& x = n[0];
  const Values components = componentsOf(n[1], 0);
  refuseUnless(std::ssize(components) <= x.rank(), "its indices have the shape ", n[1].shape());
  const StringRef reduction = reductionOf(n);
  if (reduction.empty()) {
    if (Value y = assignedToSlices(x, components, n[2])) return y;
  }
  if (!components.empty() && (reduction.empty() || reduction == "sum")) {
    return x.call("aten.index_put", {components, n[2], !reduction.empty()});
  }
  // ATen has the other reductions only along one axis.
  const Value flat = reshape(x, {-1});
  Value targets = reshape(n.b.arange(flat.size(0)), x.shape());
  targets = components.empty() ? expand(targets, n[2].shape())
                               : targets.call("aten.index.Tensor", {components});
  return reshape(flat.call("aten.scatter_reduce.two",
                           {0, reshape(targets, {-1}), reshape(n[2], {-1}), reduction}),
                 x.shape());
}

Value tensorScatter(const Operation& n) {
  const unsigned axis = n[0].axis(n.integer("axis", -2));
  refuseUnless(axis > 0, "its axis is that of the batch");
  if (!n.has(2)) return n[0].call("aten.slice_scatter", {n[1], axis, 0, n[1].size(axis)});
  Value positions = unsqueeze(n[2], 1) + n.b.arange(n[1].size(axis));
  if (n.choice("mode", {"linear", "circular"}) == "circular")
    positions = positions.call("aten.remainder.Scalar", {n[0].size(axis)});
  Values indices(axis + 1);
  indices[0] = unsqueeze(n.b.arange(n[0].size(0)), 1);
  indices[axis] = positions;
  return n[0].call("aten.index_put", {indices, moveAxis(n[1], axis, 1)});
}

Value reverseSequence(const Operation& n) {
  const Value& x = n[0];
  const unsigned time = x.axis(n.integer("time_axis", 0));
  const Value steps = along(n.b.arange(x.size(time)), time, x.rank());
  const Value lengths = along(n[1], x.axis(n.integer("batch_axis", 1)), x.rank());
  return x.call("aten.gather",
                {time, expand(where(steps < lengths, lengths - 1 - steps, steps), x.shape())});
}

}  // namespace

void addIndexing(OperatorTable& table) {
  table.add("Gather", gather).storage = OperatorTable::MovesFirstInput;
  table.add("GatherElements", gatherElements);
  table.add("GatherND", [](const Operation& n) {
    return n[0].call("aten.index.Tensor", {componentsOf(n[1], n.integer("batch_dims", 0))});
  });
  table.add("Scatter", scatterElements);
  table.add("ScatterElements", scatterElements);
  table.add("ScatterND", scatterSlices);
  table.add("TensorScatter", tensorScatter);
  table.add("ReverseSequence", reverseSequence);
}

}  // namespace vkc::onnx
