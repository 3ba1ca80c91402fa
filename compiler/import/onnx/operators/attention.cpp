// Attention and rotary embeddings.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

/// `a` is a Bool mask or one to add, and `allowed` a Bool one. Either may be false.
Value masked(const Value& a, const Value& allowed) {
  return a && allowed && a.isFloat() ? where(allowed, a, -kInfinity) : both(a, allowed);
}

Value scaledScores(const Operation& n, const Value& query, const Value& key) {
  const Value keys = repeatEach(key, 1, floorDiv(query.size(1), key.size(1)));
  const Value scores = matmul(cast(query, DType::F32), cast(transpose(keys, 2, 3), DType::F32));
  return n.has("scale") ? scores * n.real("scale", 1)
                        : scores / n.b.full({}, query.size(3), DType::F32).call("aten.sqrt");
}

Value weightedValues(const Value& weights, const Value& value, DType dtype) {
  const Value values = repeatEach(value, 1, floorDiv(weights.size(1), value.size(1)));
  return weights.call("aten.matmul", {values}, dtype);
}

Value fusedAttention(const Operation& n, const Values& qkv, const Value& mask, bool isCausal) {
  const Operand scale = n.has("scale") ? Operand(n.real("scale", 1)) : Operand(std::nullopt);
  return qkv[0].call("aten.scaled_dot_product_attention",
                     {qkv[1], qkv[2], mask, 0, isCausal, scale, qkv[0].size(1) != qkv[1].size(1)});
}

/// The node's mask, window and padding together, and its causal mask if `withCausal`.
Value maskOf(const Operation& n, const IntExpr& queries, const IntExpr& keys, bool withCausal) {
  Value mask = n.optional(3);
  if (mask && mask.dtype() != DType::Bool && !mask.isFloat()) mask = cast(mask, DType::F32);
  if (mask) mask = pad(mask, {0}, {keys - mask.size(-1)}, mask.isFloat() ? -kInfinity : 0);
  const Value key = n.b.arange(keys, DType::I32);
  Value query = unsqueeze(n.b.arange(queries, DType::I32), 1) + (n.has(4) ? n[4].size(2) : 0);
  Value allowed;
  if (n.has(6)) {
    const Value lengths = along(cast(n[6], DType::I32), 0, 4);
    query = query + lengths - queries;
    allowed = key < lengths;
  }
  const int64_t left = n.integer("left_window_size", -1);
  const int64_t right = withCausal ? 0 : n.integer("right_window_size", -1);
  if (left >= 0) allowed = both(allowed, query - key <= left);
  if (right >= 0) allowed = both(allowed, key - query <= right);
  return masked(mask, allowed);
}

Values attention(const Operation& n) {
  const bool isPacked = n[0].rank() == 3;
  const DType dtype = n[0].dtype();
  Values qkv;
  for (unsigned i = 0; i < 3; ++i) {
    qkv.push_back(isPacked ? splitHeads(n[i], n.integer(i == 0 ? "q_num_heads" : "kv_num_heads"))
                           : n[i]);
    if (i > 0 && n.has(4)) qkv[i] = join({n[3 + i], qkv[i]}, 2);
  }
  const double cap = n.real("softcap", 0);
  const bool isFused = cap <= 0 && !n.wants(3);
  // ATen's causal mask starts at the first key.
  const bool isPlainCausal = n.flag("is_causal") && isFused && !n.has(4) && !n.has(6);
  const Value mask =
      maskOf(n, qkv[0].size(2), qkv[1].size(2), n.flag("is_causal") && !isPlainCausal);
  const auto packed = [&](const Value& y) { return isPacked ? mergeHeads(y) : y; };
  if (isFused) return {packed(fusedAttention(n, qkv, mask, isPlainCausal)), qkv[1], qkv[2]};

  Values stages = {scaledScores(n, qkv[0], qkv[1])};
  stages.push_back(cap > 0 ? (stages[0] / cap).call("aten.tanh") * cap : stages[0]);
  stages.push_back(!mask            ? stages[1]
                   : mask.isFloat() ? stages[1] + mask
                                    : where(mask, stages[1], -kInfinity));
  const Value seesNothing = equal(stages[2].call("aten.amax", {-1, true}), -kInfinity);
  stages.push_back(where(seesNothing.call("aten.logical_not"), softmax(stages[2], -1), 0));
  const int64_t shown = n.integer("qk_matmul_output_mode", 0);
  refuseUnless(shown >= 0 && shown < std::ssize(stages),
               "its qk_matmul_output_mode is out of range");
  return {packed(weightedValues(stages[3], qkv[2], dtype)), qkv[1], qkv[2],
          cast(stages[shown], dtype)};
}

Value flexAttention(const Operation& n) {
  if (!n.has("score_mod") && !n.has("prob_mod"))
    return fusedAttention(n, {n[0], n[1], n[2]}, {}, false);
  const DType precision =
      n.type("softmax_precision", n[0].dtype() == DType::F64 ? DType::F64 : DType::F32);
  const auto modified = [&](StringRef name, const Value& x) {
    const Values outputs = n.has(name) ? n.run(n.graph(name), {x}) : Values{x};
    refuseUnless(outputs.size() == 1 && outputs[0].builder != nullptr, "its ", name,
                 " should give one tensor");
    return outputs[0];
  };
  const Value scores = modified("score_mod", cast(scaledScores(n, n[0], n[1]), precision));
  return weightedValues(modified("prob_mod", softmax(scores, -1)), n[2], n[0].dtype());
}

Value rotaryEmbedding(const Operation& n) {
  const Value x = n[0].rank() == 3 ? splitHeads(n[0], n.integer("num_heads")) : n[0];
  const int64_t given = n.integer("rotary_embedding_dim", 0);
  const IntExpr width = given > 0 ? IntExpr(given) : x.size(3);
  const IntExpr half = floorDiv(width, 2);
  const auto table = [&](unsigned i) {
    return unsqueeze(slice(n.has(3) ? take(n[i], 0, n[3]) : n[i], -1, 0, half), 1);
  };
  const Value cosine = table(1);
  const Value sine = table(2);
  const bool isInterleaved = n.flag("interleaved");
  const Value first = isInterleaved ? slice(x, 3, 0, width, 2) : slice(x, 3, 0, half);
  const Value second = isInterleaved ? slice(x, 3, 1, width, 2) : slice(x, 3, half, width);
  const Values turned = {first * cosine - second * sine, first * sine + second * cosine};
  const Value rotated =
      isInterleaved ? reshape(stack(turned, 4), replaced(x.shape(), 3, width)) : join(turned, 3);
  const Value y = join({rotated, slice(x, 3, width)}, 3);
  return n[0].rank() == 3 ? mergeHeads(y) : y;
}

}  // namespace

void addAttention(OperatorTable& table) {
  table.add("Attention", attention);
  table.add("ai.onnx.preview.FlexAttention", flexAttention);
  table.add("RotaryEmbedding", rotaryEmbedding);
}

}  // namespace vkc::onnx
