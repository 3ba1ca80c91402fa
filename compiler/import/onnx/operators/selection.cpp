// Operators whose result has a size that comes from data. It is bounded by that of their input,
// and --dim may bound it more tightly, by the name of their first output.

#include "compiler/import/onnx/operation.h"
#include "compiler/import/onnx/operators/control_flow.h"

namespace vkc::onnx {
namespace {

/// The coordinates of every element of `shape`, as [elements, rank].
Value allCoordinates(GraphBuilder& b, const Shape& shape) {
  Values columns;
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    const Value column = expand(along(b.arange(shape[axis]), axis, shape.size()), shape);
    columns.push_back(reshape(column, {elementCount(shape)}));
  }
  return stack(columns, 1);
}

/// [count, rank]. Exporters select from constants and from tensors of ones, which needs no run.
Value coordinatesOfTrue(const Operation& n, const Value& mask) {
  const std::optional<IntExpr> every = n.b.commonElementOf(mask);
  if (every && every->range().min > 0) return allCoordinates(n.b, mask.shape());
  const Tensor data = n.b.constantOf(mask);
  if (!data) return n.b.callForMany("aten.nonzero", {mask}, DType::I64, n.givenBounds(0))[0];
  Shape positions;
  for (int64_t i = 0; i < data.elementCount(); ++i) {
    if (data.get(i) != 0) positions.emplace_back(i);
  }
  return take(allCoordinates(n.b, mask.shape()), 0, n.b.vectorOf(positions));
}

Value nonZero(const Operation& n) {
  const Value found =
      transpose(coordinatesOfTrue(n, n[0].rank() == 0 ? unsqueeze(n[0], 0) : n[0]), 0, 1);
  return slice(found, 0, 0, n[0].rank());
}

Value compress(const Operation& n) {
  const Value x = n.has("axis") ? n[0] : reshape(n[0], {-1});
  return take(x, n.integer("axis", 0), pick(coordinatesOfTrue(n, n[1]), 1, 0));
}

Value sortingOrder(const Value& keys) {
  return keys.builder->callForMany("aten.sort", {keys, 0}, {keys.dtype(), DType::I64})[1];
}

/// For each slice along the first axis, how many come before it in dictionary order.
Value ranksOfSlices(const Value& x) {
  const Value rows = reshape(x, {x.size(0), elementCount(removed(x.shape(), 0))});
  const Value mine = unsqueeze(rows, 1);
  const Value firstDifference = equal(mine, rows).call("aten.argmin", {2, true}, DType::I64);
  return (mine > rows)
      .call("aten.gather", {2, firstDifference})
      .call("aten.sum.dim_IntList", {Sizes{1, 2}}, DType::I32);
}

Values unique(const Operation& n) {
  const Value x = n.has("axis") ? n[0] : reshape(n[0], {-1});
  const int64_t axis = n.integer("axis", 0);
  const Value keys = x.rank() == 1 ? x : ranksOfSlices(moveAxis(x, axis, 0));
  const Values runs = n.b.callForMany("aten._unique2", {keys, true, true, true},
                                      {keys.dtype(), DType::I64, DType::I64}, n.givenBounds(0));
  Value inverse = runs[1];
  Value counts = runs[2];
  // The sort is stable, so each run starts with its first element.
  Value firsts = take(sortingOrder(keys), 0, counts.call("aten.cumsum", {0}) - counts);
  if (!n.flag("sorted", true)) {
    const Value order = sortingOrder(firsts);
    firsts = take(firsts, 0, order);
    counts = take(counts, 0, order);
    inverse = take(sortingOrder(order), 0, inverse);
  }
  return {take(x, axis, firsts), firsts, inverse, counts};
}

/// The least corner of each box, then the greatest.
Value cornersOf(const Operation& n) {
  const Value a = slice(n[0], 2, 0, 2);
  const Value b = slice(n[0], 2, 2, 4);
  if (n.flag("center_point_box")) return join({a - b / 2, a + b / 2}, 2);
  return join({a.call("aten.minimum", {b}), a.call("aten.maximum", {b})}, 2);
}

/// Each class of each image has a row of boxes, which ends in -1s if it keeps fewer than it may.
Value suppress(const Operation& n) {
  const Shape classes = {n[1].size(0), n[1].size(1)};
  const IntExpr limit = n.has(2) ? max(min(n.size(2), n[1].size(2)), 0) : 0;
  if (limit == 0) return n.b.full({0, 3}, 0, DType::I64);
  const auto keep = [&](const Value& boxes, const Value& scores) {
    const Operand least = n.has(4) ? Operand(n.real(4)) : Operand(std::nullopt);
    return n.b.callForMany("vkc.nms",
                           {boxes, scores, n.has(3) ? n.real(3) : 0, limit, std::nullopt, least},
                           DType::I64, n.givenBounds(0))[0];
  };
  if (elementCount(classes) == 1)
    return pad(unsqueeze(keep(pick(cornersOf(n), 0, 0), reshape(n[1], {-1})), 1), {2}, {0});

  const Values inputs = {repeatEach(cornersOf(n), 0, classes[1]),
                         reshape(n[1], {elementCount(classes), n[1].size(2)})};
  const Value rows = scan({}, inputs, [&](const Values&, const Values& row) {
    const Value kept = keep(row[0], row[1]);
    return Values{pad(kept, {0}, {limit - kept.size(0)}, -1)};
  })[0];
  const Value boxes = reshape(rows, joined(classes, limit));
  const Value places = coordinatesOfTrue(n, boxes >= 0);
  const Values indices = {pick(places, 1, 0), pick(places, 1, 1), pick(places, 1, 2)};
  return stack({indices[0], indices[1], boxes.call("aten.index.Tensor", {indices})}, 1);
}

}  // namespace

void addSelection(OperatorTable& table) {
  table.add("NonZero", nonZero);
  table.add("Compress", compress);
  table.add("Unique", unique, "Along an axis of length n, it takes n^2 steps.");
  table.add("NonMaxSuppression", suppress, "At most 100,000 boxes. The thresholds are constants.");
}

}  // namespace vkc::onnx
