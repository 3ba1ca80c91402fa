// The lowerings of those of ExecuTorch's operators that no few ATen calls express.

#include <cmath>

#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

/// A tensor of [batch, positions, heads, width].
Value headsOf(const Arguments& args, unsigned i) {
  const Value x = args.tensor(i);
  refuseUnless(x.rank() == 4, "argument ", i, " should have 4 dimensions");
  return x;
}

/// The element at `at` once it and the one at `partner`, in the last dimension, have been rotated.
/// `isSecond` is 0 for the first of the pair, and 1 for the other.
Expr rotated(const Value& x, const Indices& at, const IntExpr& partner, const IntExpr& isSecond,
             const Expr& cosine, const Expr& sine) {
  const Expr other = toFloat(x.at(replaced(at, at.size() - 1, partner)));
  return toFloat(x.at(at)) * toFloat(cosine) +
         where(nonNegative(isSecond - 1), other, -other) * toFloat(sine);
}

Expr rotatedNeighbours(const Value& x, const Indices& at, const Expr& cosine, const Expr& sine) {
  const IntExpr isSecond = mod(at.back(), 2);
  return rotated(x, at, at.back() + 1 - isSecond * 2, isSecond, cosine, sine);
}

/// Pairs are neighbours, and the tables hold the angle of each position and pair.
Results rotaryEmbedding(Builder& b, const Arguments& args) {
  Results results;
  for (const Value& x : {headsOf(args, 0), headsOf(args, 1)}) {
    const Shape angles = {x.extent(1), floorDiv(x.extent(3), 2)};
    b.requireEqual(angles[1] * 2, x.extent(3), "a head's width and twice its pairs");
    const Value cosines = b.reshape(args.tensor(2), angles);
    const Value sines = b.reshape(args.tensor(3), angles);
    results.emplace_back(b.map(x.dtype, x.shape(), [&](const Indices& at) {
      const Indices angle = {at[1], floorDiv(at[3], 2)};
      return rotatedNeighbours(x, at, cosines.at(angle), sines.at(angle));
    }));
  }
  return results;
}

/// Pairs are half a table's row apart, and what lies past the row is copied.
Results rotaryEmbeddingOfHalves(Builder& b, const Arguments& args) {
  const Value cosines = args.tensor(2);
  const Value sines = args.tensor(3);
  const IntExpr start = args.size(4);
  refuseUnless(cosines.rank() == 2, "a table should have 2 dimensions");
  b.requireShape(sines, cosines.shape());
  const IntExpr width = cosines.extent(1);
  const IntExpr half = floorDiv(width, 2);
  b.requireEqual(half * 2, width, "a table's width and twice its pairs");
  b.require(start, "the position must not be negative");
  Results results;
  for (const Value& x : {headsOf(args, 0), headsOf(args, 1)}) {
    b.require(x.extent(3) - width, "a table is wider than a head");
    b.require(cosines.extent(0) - start - x.extent(1), "the positions must lie in the table");
    results.emplace_back(b.map(x.dtype, x.shape(), [&](const Indices& at) {
      const IntExpr column = mod(at[3], width);
      const Indices angle = {start + at[1], column};
      return where(nonNegative(width - 1 - at[3]),
                   rotated(x, at, mod(column + half, width), floorDiv(column, half),
                           cosines.at(angle), sines.at(angle)),
                   toFloat(x.at(at)));
    }));
  }
  return results;
}

/// The tensor is [batch, positions, width], and the table has a cosine and a sine for each pair.
Results interleavedRotaryEmbedding(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  refuseUnless(x.rank() == 3, "argument 0 should have 3 dimensions");
  b.requireEqual(mod(x.extent(2), 2), 0, "the width's remainder by 2 and 0");
  const Value table = b.reshape(args.tensor(1), removed(x.shape(), 0));
  return {b.map(x.dtype, x.shape(), [&](const Indices& at) {
    const IntExpr pair = floorDiv(at[2], 2) * 2;
    return rotatedNeighbours(x, at, table.at({at[1], pair}), table.at({at[1], pair + 1}));
  })};
}

/// The queries are at a position in the caches. A mask says which keys they see; otherwise they see
/// those up to the last query, or each up to its own if the attention is causal.
Results attendToCache(Builder& b, const Arguments& args) {
  const Value query = headsOf(args, 0);
  const Value key = headsOf(args, 1);
  const Value value = headsOf(args, 2);
  const IntExpr start = args.size(3);
  const Value mask = args.optionalTensor(4);
  refuseUnless(!args.flag(5), "dropout is random; call eval() on the model before exporting it");
  const IntExpr queries = query.extent(1);
  const IntExpr keys = mask && mask.rank() > 0 ? mask.shape().back() : key.extent(1);
  const IntExpr group = floorDiv(query.extent(2), key.extent(2));
  refuseUnless(!isEmpty(query.shape()) && keys.max() > 0, "an operand is empty");
  b.requireEqual(group * key.extent(2), query.extent(2), "the query heads and their groups");
  b.requireShape(key, {query.extent(0), key.extent(1), key.extent(2), query.extent(3)});
  b.requireShape(value, key.shape());
  b.require(key.extent(1) - keys, "the mask is longer than the cache");

  const Space space({query.extent(0), query.extent(2), queries, query.extent(3)},
                    {keys, query.extent(3)});
  const Indices& at = space.outer;
  const auto cached = [&](const Value& cache, const IntExpr& column) {
    return toFloat(cache.at({at[0], space.inner[0], floorDiv(at[1], group), column}));
  };
  Expr bias = floatLiteral(0);
  if (mask) {
    refuseUnless(mask.type() == ScalarType::Float, "the mask should be additive");
    b.requireBroadcastsTo(mask.shape(), replaced(space.shape, 3, keys));
    bias = mask.broadcastAt(replaced(at, 3, space.inner[0]));
  }
  Node node = makeNode(Primitive::Attention, ScalarType::Float, space.shape, space.innerShape,
                       {toFloat(query.at({at[0], at[2], at[1], space.inner[1]})),
                        cached(key, space.inner[1]), cached(value, at[3]), bias});
  refuseUnless(query.extent(3).isConstant(), "a head's width must be static");
  node.scale = args.has(7) ? args.real(7) : 1 / std::sqrt(query.extent(3).offset());
  if (args.flag(6) || !mask) {
    b.require(start, "the position must not be negative");
    b.require(keys - start - queries, "the tokens must fit in the cache");
    node.visibleKeys = min(start + (args.flag(6) ? at[2] + 1 : queries), keys);
  }
  const Value byHead = b.add(std::move(node), query.dtype);
  return {b.map(query.dtype, query.shape(), [&](const Indices& to) {
    return byHead.at({to[0], to[2], to[1], to[3]});
  })};
}

/// The x and the y of the centre of each cell of a feature map.
Results gridPriors(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  refuseUnless(x.rank() >= 2, "it needs a height and a width");
  const Shape cells = removed(x.shape(), 0, x.rank() - 2);
  return {b.map(args.resultType(), {elementCount(cells), 2}, [&](const Indices& at) {
    const Indices cell = unflatten(at[0], cells);
    const Expr position = where(nonNegative(at[1] - 1), floatOf(cell[0]), floatOf(cell[1]));
    return (position + args.real(2)) * args.real(1);
  })};
}

Results pixelShuffle(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t factor = args.integer(1);
  refuseUnless(x.rank() >= 3 && factor > 0, "it needs channels and a positive factor");
  const unsigned axis = x.rank() - 3;
  const IntExpr channels = floorDiv(x.extent(axis), factor * factor);
  b.requireEqual(channels * factor * factor, x.extent(axis), "the channels and their blocks");
  const Shape image = {channels, x.extent(axis + 1) * factor, x.extent(axis + 2) * factor};
  return {b.map(x.dtype, joined(removed(x.shape(), axis, 3), image), [&](Indices at) {
    for (const unsigned side : {axis + 1, axis + 2}) {
      at[axis] = at[axis] * factor + mod(at[side], factor);
      at[side] = floorDiv(at[side], factor);
    }
    return x.at(at);
  })};
}

Results pixelUnshuffle(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t factor = args.integer(1);
  refuseUnless(x.rank() >= 3 && factor > 0, "it needs channels and a positive factor");
  const unsigned axis = x.rank() - 3;
  Shape shape = x.shape();
  for (const unsigned side : {axis + 1, axis + 2}) {
    shape[axis] = shape[axis] * factor;
    shape[side] = floorDiv(shape[side], factor);
    b.requireEqual(shape[side] * factor, x.extent(side), "a side and its blocks");
  }
  return {b.map(x.dtype, shape, [&](Indices at) {
    for (const unsigned side : {axis + 2, axis + 1}) {
      at[side] = at[side] * factor + mod(at[axis], factor);
      at[axis] = floorDiv(at[axis], factor);
    }
    return x.at(at);
  })};
}

}  // namespace

void addExecuTorch(OperatorTable& table) {
  table.add({"et_vk.apply_rotary_emb"}, rotaryEmbedding);
  table.add({"et_vk.apply_rotary_emb_hf"}, rotaryEmbeddingOfHalves);
  table.add({"et_vk.apply_rotary_emb_interleaved"}, interleavedRotaryEmbedding);
  table.add({"et_vk.grid_priors"}, gridPriors);
  table.add({"llama.custom_sdpa"}, attendToCache, "No dropout.");
  table.add({"aten.pixel_shuffle"}, pixelShuffle);
  table.add({"aten.pixel_unshuffle"}, pixelUnshuffle);
}

}  // namespace vkc::lowering
