// Scaled dot-product attention, as one node that never stores its scores.

#include <cmath>

#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

Shape batchOf(const Value& x) {
  refuseUnless(x.rank() >= 2, "an operand has too few dimensions");
  return removed(x.shape(), x.rank() - 2, 2);
}

/// The number of query heads that share each head of `shared`.
IntExpr groupSize(const Value& query, const Value& shared) {
  if (query.rank() < 3 || shared.rank() < 3) return 1;
  return floorDiv(query.extent(query.rank() - 3), shared.extent(shared.rank() - 3));
}

Expr additiveMask(const Value& mask, const Indices& at) {
  if (!mask) return floatLiteral(0);
  const Expr element = mask.broadcastAt(at);
  return mask.dtype == DType::Bool ? where(element, 0, -kInfinity) : toFloat(element);
}

Results attention(Builder& b, const Arguments& args) {
  const Value query = args.tensor(0);
  const Value key = args.tensor(1);
  const Value value = args.tensor(2);
  const Value mask = args.optionalTensor(3);
  const bool isGrouped = args.flag(7);
  refuseUnless(!args.flag(4),
               "its dropout is not supported; call eval() on the model before exporting it");

  Shape batch = batchOf(query);
  for (const Value& shared : {key, value}) {
    Shape heads = batchOf(shared);
    if (isGrouped && !heads.empty()) heads.back() = heads.back() * groupSize(query, shared);
    batch = b.broadcast(batch, heads);
  }
  const IntExpr queries = query.extent(query.rank() - 2);
  const IntExpr& keys = key.extent(key.rank() - 2);
  const IntExpr width = query.shape().back();
  b.requireEqual(width, key.shape().back(), "the widths of the queries and the keys");
  b.requireEqual(keys, value.extent(value.rank() - 2), "the numbers of keys and values");
  if (mask) b.requireBroadcastsTo(mask.shape(), joined(batch, {queries, keys}));

  const Space space(joined(batch, {queries, value.shape().back()}), {keys, width});
  const DType dtype = args.resultType();
  if (keys == 0) return {b.full(dtype, space.shape, floatLiteral(0))};
  const Indices batchAt = removed(space.outer, batch.size(), 2);
  const IntExpr row = space.outer[batch.size()];
  const auto sharedAt = [&](const Value& shared, const IntExpr& column) {
    Indices heads = batchAt;
    if (isGrouped && !heads.empty())
      heads.back() = floorDiv(heads.back(), groupSize(query, shared));
    return toFloat(shared.broadcastAt(joined(heads, {space.inner[0], column})));
  };

  // The node's scale is a constant; any other goes into the queries.
  const Expr scale = args.has(6) ? args.number(6).as(ScalarType::Float) : 1 / sqrt(floatOf(width));
  const bool isScaleConstant = scale->kind == ExprKind::Literal;
  const Expr queryElement = toFloat(query.broadcastAt(joined(batchAt, {row, space.inner[1]})));
  Node node = makeNode(Primitive::Attention, ScalarType::Float, space.shape, space.innerShape,
                       {isScaleConstant ? queryElement : queryElement * scale,
                        sharedAt(key, space.inner[1]), sharedAt(value, space.outer.back()),
                        additiveMask(mask, joined(batchAt, {row, space.inner[0]}))});
  node.scale = isScaleConstant && width != 0 ? scale->value : 1;
  if (args.flag(5)) node.visibleKeys = min(row + 1, keys);
  return {b.add(std::move(node), dtype)};
}

}  // namespace

void addAttention(OperatorTable& table) {
  table.add({"aten.scaled_dot_product_attention"}, attention, "No dropout.");
}

}  // namespace vkc::lowering
