// ONNX Runtime's operators for attention. Each arranges its heads and its masks, and then is the
// standard Attention.

#include <cmath>

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

/// `inputs` are the standard operator's, split into heads. A scale of 0 means the default.
Values attend(const Operation& n, Values inputs) {
  const double given = n.real("scale", 0);
  const auto width = static_cast<double>(staticSize(inputs[0].size(3), "the width of a head"));
  Values results = n.as("Attention", std::move(inputs),
                        {{"scale", given != 0 ? given : 1 / std::sqrt(width)},
                         {"softcap", n.real("softcap", 0)},
                         {"is_causal", n.flag("unidirectional")}});
  results[0] = mergeHeads(results[0]);
  return results;
}

/// The last axis of `x` in three parts.
Values splitLast(const Value& x, const IntExpr& first, const IntExpr& second) {
  return {slice(x, -1, 0, first), slice(x, -1, first, first + second),
          slice(x, -1, first + second)};
}

/// What to add to the scores, from lengths or from a mask of ones and zeros, if there is either.
Value paddingBias(const Operation& n, const Value& mask, const Value& query, const IntExpr& keys) {
  if (!mask) return {};
  const IntExpr& batch = query.size(0);
  Value isKept;
  if (mask.rank() == 1) {
    const Value key = along(n.b.arange(keys, DType::I32), 3, 4);
    isKept = key < along(slice(mask, 0, 0, batch), 0, 4);
    if (mask.size(0) == batch * 2) isKept = both(isKept, key >= along(slice(mask, 0, batch), 0, 4));
  } else {
    refuseUnless(mask.rank() == 2 || mask.rank() == 3, "its mask has ", mask.rank(), " dimensions");
    isKept = unsqueeze(mask.rank() == 2 ? unsqueeze(mask, 1) : mask, 1) > 0;
    isKept = expand(isKept, replaced(isKept.shape(), 3, keys));
  }
  return where(isKept, n.b.full({}, 0, DType::F32), n.real("mask_filter_value", -10000));
}

/// Attention from `projected`, which has the queries, keys and values side by side. Its keys and
/// values are stacked in `past` and in the second result.
Values selfAttention(const Operation& n, const Value& projected, const Value& mask,
                     const Value& past, const Value& bias) {
  refuseUnless(!n.flag("do_rotary") && !n.flag("past_present_share_buffer"),
               "do_rotary and past_present_share_buffer are not supported");
  const Sizes widths = n.integers("qkv_hidden_sizes");
  const IntExpr width = widths.empty() ? floorDiv(projected.size(-1), 3) : IntExpr(widths[0]);
  Values inputs = splitLast(projected, width, width);
  for (Value& part : inputs) part = splitHeads(part, n.integer("num_heads"));
  const IntExpr keys = projected.size(1) + (past ? past.size(3) : 0);
  inputs.push_back(plus(paddingBias(n, mask, inputs[0], keys), bias));
  if (past) inputs.insert(inputs.end(), {pick(past, 0, 0), pick(past, 0, 1)});
  const Values results = attend(n, inputs);
  return {results[0], n.wants(1) ? stack({results[1], results[2]}, 0) : Value()};
}

Values projectedAttention(const Operation& n) {
  return selfAttention(n, plus(matmul(n[0], n[1]), n.optional(2)), n.optional(3), n.optional(4),
                       n.optional(5));
}

Values quantizedAttention(const Operation& n) {
  const Value projected = n.as("com.microsoft.MatMulIntegerToFloat",
                               {n[0], n[1], n[3], n[4], n.optional(6), n.optional(7), n[2]})[0];
  return selfAttention(n, projected, n.optional(5), n.optional(8), {});
}

Values multiHeadAttention(const Operation& n) {
  refuseUnless(!n.has(8) && !n.has(9), "shared buffers and beam search are not supported");
  refuseUnless(n[0].rank() == 3 && n.has(2), "packed queries, keys and values are not supported");
  Values inputs = {n[0], n[1], n[2]};
  const Values biases =
      n.has(3) ? splitLast(n[3], inputs[0].size(2), inputs[0].size(2)) : Values(3);
  for (unsigned i = 0; i < 3; ++i) {
    // Keys and values that are split already come from a cache, and have their bias.
    if (inputs[i].rank() == 3)
      inputs[i] = splitHeads(plus(inputs[i], biases[i]), n.integer("num_heads"));
  }
  const IntExpr keys = inputs[1].size(2) + (n.has(6) ? n[6].size(2) : 0);
  inputs.push_back(plus(paddingBias(n, n.optional(4), inputs[0], keys), n.optional(5)));
  inputs.insert(inputs.end(), {n.optional(6), n.optional(7)});
  return attend(n, inputs);
}

/// [batch, length], from those positions or from the first of them alone.
Value positionsFrom(const Value& given, const IntExpr& length) {
  if (given.rank() == 2 && given.size(1) == length) return given;
  return reshape(given, {1, 1}) + given.builder->arange(length, given.dtype());
}

Values rotaryEmbedding(const Operation& n) {
  refuseUnless(!n.flag("is_packed_batching"), "is_packed_batching is not supported");
  const int64_t width = 2 * staticSize(n[2].size(1), "the width of its tables");
  int64_t heads = n.integer("num_heads", 0);
  if (heads == 0 && width > 0) heads = staticSize(n[0].size(-1), "its width") / width;
  return n.as("RotaryEmbedding", {n[0], n[2], n[3], positionsFrom(n[1], n[0].size(-2))},
              {{"num_heads", heads},
               {"interleaved", n.flag("interleaved")},
               {"rotary_embedding_dim", n.integer("rotary_embedding_dim", 0)}});
}

/// The queries, keys and values of a GroupQueryAttention, with their norms and rotations.
Values groupedHeads(const Operation& n, const Value& positions) {
  const int64_t heads = n.integer("num_heads");
  const int64_t shared = n.integer("kv_num_heads");
  const IntExpr width = floorDiv(n[0].size(2), heads + 2 * shared);
  Values qkv = n.has(1) ? Values{n[0], n[1], n[2]} : splitLast(n[0], width * heads, width * shared);
  for (unsigned i = 0; i < 3; ++i) {
    Value& x = qkv[i];
    x = splitHeads(x, i == 0 ? heads : shared);
    if (i < 2 && n.has(14 + i)) {
      const double epsilon =
          n.real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", n.real("qk_norm_epsilon", 1e-6));
      x = n.as("RMSNormalization", {x, n[14 + i]}, {{"epsilon", epsilon}})[0];
    }
    if (i < 2 && n.flag("do_rotary")) {
      x = n.as("RotaryEmbedding", {x, n[7], n[8], positions},
               {{"interleaved", n.flag("rotary_interleaved")},
                {"rotary_embedding_dim", 2 * n[7].size(1).max()}})[0];
    }
  }
  return qkv;
}

/// A sink takes a share of the softmax and gives nothing: it is a key and a value of zeros, whose
/// score comes from the mask.
void addSinks(Values& inputs, const Value& sinks) {
  const Value& mask = inputs[3];
  const Shape rows = removed(inputs[0].shape(), 3);
  inputs[3] = join({expand(mask, joined(rows, mask.size(-1))),
                    expand(along(cast(sinks, mask.dtype()), 1, 4), joined(rows, IntExpr(1)))},
                   3);
  for (unsigned i = 1; i < 3; ++i) inputs[i] = pad(inputs[i], {0, 0}, {1, 0});
}

/// Each row of the batch has a length of its own, and its new keys end there.
Values groupQueryAttention(const Operation& n) {
  refuseUnless(!n.has(12) && !n.has(13) && !n.has(16) && !n.flag("sliding_window_cache"),
               "quantised caches, query_seqlens and sliding_window_cache are not supported");
  GraphBuilder& b = n.b;
  const IntExpr queries = n[0].size(1);
  const IntExpr keys = n.size(6);
  const Value lengths = reshape(cast(n[5], DType::I32), {n[0].size(0)}) + 1;
  check(lengths <= keys, "a sequence is longer than total_sequence_length");
  // A prompt may be padded on the right, and so be longer than its sequence.
  const Value starts = clamp(lengths - queries, 0, std::nullopt);
  const Value positions = unsqueeze(starts, 1) + b.arange(queries, DType::I32);

  Values inputs = groupedHeads(n, n.has(9) ? positionsFrom(n[9], queries) : positions);
  Values results(1);
  for (unsigned i = 1; i < 3; ++i) {
    const Value& fresh = inputs[i];
    const Value past =
        n.has(2 + i) ? n[2 + i] : b.full(replaced(fresh.shape(), 2, 0), 0, fresh.dtype());
    results.push_back(extended(past, fresh, starts, past.whole ? keys : max(keys, past.size(2))));
    inputs[i] = firstRows(results.back(), keys);
  }

  const Value key = b.arange(keys, DType::I32);
  const Value query = reshape(positions, {n[0].size(0), 1, queries, 1});
  Value mask = key < along(lengths, 0, 4);
  if (n.flag("causal", true)) {
    // The first test adds nothing, but it follows from the sizes, so kernels can stop there.
    const Value latest = unsqueeze(b.arange(queries, DType::I32), 1) + (keys - queries);
    mask = both(key <= latest, key <= query);
  }
  if (const int64_t window = n.integer("local_window_size", -1); window >= 0)
    mask = both(mask, query - key < window);
  const bool hasSinks = n.has(11) || n.integer("smooth_softmax", 0) == 1;
  if (n.has(10) || hasSinks) {
    mask =
        where(mask, n.has(10) ? slice(n[10], 3, 0, keys) : b.full({}, 0, DType::F32), -kInfinity);
  }
  inputs.push_back(mask);
  if (hasSinks) addSinks(inputs, n.has(11) ? n[11] : b.full({1}, 0, DType::F32));
  results[0] = attend(n, inputs)[0];
  return results;
}

}  // namespace

void addFusedAttention(OperatorTable& table) {
  constexpr llvm::StringLiteral kPlain = "No do_rotary or past_present_share_buffer.";
  table.add("com.microsoft.Attention", projectedAttention, kPlain);
  table.add("com.microsoft.QAttention", quantizedAttention, kPlain);
  table.add("com.microsoft.MultiHeadAttention", multiHeadAttention,
            "No packed inputs, shared buffers or beam search.");
  table.add("com.microsoft.GroupQueryAttention", groupQueryAttention,
            "No quantised cache, query_seqlens or sliding_window_cache.");
  table.add("com.microsoft.RotaryEmbedding", rotaryEmbedding, "No packed batches.");
}

}  // namespace vkc::onnx
