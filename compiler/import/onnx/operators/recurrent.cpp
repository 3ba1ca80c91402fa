// Recurrent layers.

#include "compiler/import/onnx/operation.h"
#include "compiler/import/onnx/operators/control_flow.h"

namespace vkc::onnx {
namespace {

struct Cell {
  /// As vkc.recurrent names it.
  StringRef name;
  /// For each of PyTorch's gates, its place among ONNX's.
  Sizes gates;
  std::vector<StringRef> activations;
};

/// One layer. Its inputs are X, W, R, B, the lengths and the first states.
Values layer(const Operation& n, const Cell& cell) {
  const std::vector<StringRef> activations = n.texts("activations");
  for (size_t i = 0; i < activations.size(); ++i) {
    refuseUnless(activations[i].lower() == cell.activations[i % cell.activations.size()],
                 "the activation ", activations[i], " is not supported there");
  }
  refuseUnless(!n.has("clip") && !n.flag("input_forget"),
               "clip and input_forget are not supported");
  const bool isBatchFirst = n.flag("layout");
  const auto swapped = [&](const Value& x) { return isBatchFirst ? transpose(x, 0, 1) : x; };
  const Value x = swapped(n[0]);
  const IntExpr width = n[2].size(2);
  const auto reordered = [&](const Value& stacked, int64_t firstGate) {
    Values gates;
    for (const int64_t gate : cell.gates) {
      gates.push_back(
          slice(stacked, 1, width * (firstGate + gate), width * (firstGate + gate + 1)));
    }
    return join(gates, 1);
  };
  Values states;
  for (unsigned i = 5; i < (cell.name == "lstm" ? 7 : 6); ++i) {
    states.push_back(n.has(i) ? swapped(n[i])
                              : n.b.full({n[2].size(0), x.size(1), width}, 0, x.dtype()));
  }
  Values results = n.b.callForMany(
      "vkc.recurrent",
      {cell.name, x, states, reordered(n[1], 0), reordered(n[2], 0),
       n.has(3) ? reordered(n[3], 0) : Value(),
       n.has(3) ? reordered(n[3], std::ssize(cell.gates)) : Value(), std::nullopt, n.optional(4),
       n.choice("direction", {"forward", "reverse", "bidirectional"}) == "reverse"},
      std::vector<DType>(1 + states.size(), x.dtype()));
  if (isBatchFirst) results[0] = moveAxis(results[0], 2, 0);
  for (Value& state : llvm::drop_begin(results)) state = swapped(state);
  return results;
}

Values lstm(const Operation& n) {
  // TensorFlow's converter writes peepholes of zeros.
  const Tensor peepholes = n.has(7) ? n.b.constantOf(n[7]) : Tensor(DType::F32, {0});
  refuseUnless(peepholes && llvm::all_of(peepholes.bytes(), std::logical_not()),
               "peepholes are not supported");
  return layer(n, {"lstm", {0, 2, 3, 1}, {"sigmoid", "tanh", "tanh"}});
}

Values gru(const Operation& n) {
  return layer(
      n,
      {n.flag("linear_before_reset") ? "gru" : "gru_reset_first", {1, 0, 2}, {"sigmoid", "tanh"}});
}

Values rnn(const Operation& n) {
  const std::vector<StringRef> given = n.texts("activations");
  const StringRef activation = !given.empty() && given[0].lower() == "relu" ? "relu" : "tanh";
  return layer(n, {activation, {0}, {activation}});
}

Values linearAttention(const Operation& n) {
  const StringRef rule = n.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t keyHeads = n.integer("kv_num_heads");
  const int64_t heads = n.integer("v_num_heads", 0) > 0 ? n.integer("v_num_heads") : keyHeads;
  const int64_t outputHeads = std::max(n.integer("q_num_heads"), heads);
  // [time, batch, heads, width]
  const auto rowsOf = [&](unsigned i, int64_t own, int64_t wanted) {
    const Value split = splitHeads(cast(n[i], DType::F32), own);
    return moveAxis(repeatEach(split, 1, wanted / own), 2, 0);
  };
  Values inputs = {rowsOf(0, n.integer("q_num_heads"), outputHeads), rowsOf(1, keyHeads, heads),
                   rowsOf(2, heads, heads)};
  if (rule.contains("gated")) inputs.push_back(rowsOf(4, heads, heads).call("aten.exp"));
  if (rule.contains("delta")) inputs.push_back(rowsOf(5, n[5].size(2) == 1 ? 1 : heads, heads));
  const Value first =
      n.has(3)
          ? cast(n[3], DType::F32)
          : n.b.full({n[0].size(0), heads, inputs[1].size(3), inputs[2].size(3)}, 0, DType::F32);
  const auto read = [](const Value& vector, const Value& state) {
    return pick(matmul(unsqueeze(vector, 2), state), 2, 0);
  };

  const Values results = scan({first}, inputs, [&](const Values& carried, const Values& rows) {
    Value state = rule.contains("gated") ? carried[0] * unsqueeze(rows[3], 3) : carried[0];
    const Value update =
        rule.contains("delta") ? (rows[2] - read(rows[1], state)) * rows.back() : rows[2];
    state = state + unsqueeze(rows[1], 3) * unsqueeze(update, 2);
    Values given = {state, read(rows[0], repeatEach(state, 1, outputHeads / heads))};
    if (n.wants(2)) given.push_back(state);
    return given;
  });
  const Value y = mergeHeads(moveAxis(results[1], 0, 2));
  const double scale = n.real("scale", 0);
  const Value scaled =
      scale != 0 ? y * scale : y / n.b.full({}, inputs[0].size(3), DType::F32).call("aten.sqrt");
  const DType stateType = n[n.has(3) ? 3 : 0].dtype();
  return {cast(scaled, n[0].dtype()), cast(results[0], stateType),
          n.wants(2) ? cast(transpose(results[2], 0, 1), stateType) : Value()};
}

}  // namespace

void addRecurrent(OperatorTable& table) {
  table.add("LSTM", lstm, "The default activations. No clip, input_forget or peepholes.");
  table.add("GRU", gru, "The default activations. No clip.");
  table.add("RNN", rnn, "Tanh or Relu. No clip.");
  table.add("LinearAttention", linearAttention);
}

}  // namespace vkc::onnx
