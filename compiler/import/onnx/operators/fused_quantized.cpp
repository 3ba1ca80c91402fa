// What ONNX Runtime's quantisers write beside the standard operators. Weights stay integers.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

Value integerProduct(const Operation& n) {
  const Value sums = n.as("MatMulInteger", {n[0], n[1], n.optional(4), n.optional(5)})[0];
  return plus(cast(cast(sums, DType::F32) * (n[2] * n[3]), n[2].dtype()), n.optional(6));
}

Values dynamicProduct(const Operation& n) {
  const Values a = n.as("DynamicQuantizeLinear", {n[0]});
  return n.as("com.microsoft.MatMulIntegerToFloat",
              {a[0], n[1], a[1], n[2], a[2], n.optional(3), n.optional(4)});
}

/// Its weights are [directions, inputs, gates], with a scale for each direction or each gate. The
/// activations stay floats.
Values dynamicLstm(const Operation& n) {
  Values inputs = n.values();
  inputs.resize(8);
  for (unsigned i = 1; i < 3; ++i) {
    const auto spread = [&](const Value& x) { return reshape(x, {n[i].size(0), -1, 1}); };
    const Value levels = cast(transpose(n[i], 1, 2), DType::F32);
    inputs[i] = (levels - spread(n[7 + 2 * i])) * spread(n[6 + 2 * i]);
  }
  return n.with("LSTM", inputs);
}

/// Input `i`, with the scale and the zero point that follow it.
Value real(const Operation& n, unsigned i, int64_t axis = 1) {
  return n.as("DequantizeLinear", {n[i], n[i + 1], n.optional(i + 2)}, {{"axis", axis}})[0];
}

/// `y` in the type of `like`, by the scale at input `i` and the zero point after it.
Value levelsOf(const Operation& n, const Value& y, unsigned i, const Value& like) {
  const Value zeroPoint = n.has(i + 1) ? n[i + 1] : n.b.full({}, 0, like.dtype());
  return n.as("QuantizeLinear", {y, n[i], zeroPoint})[0];
}

Value binary(const Operation& n, StringRef op) {
  return levelsOf(n, n.as(op, {real(n, 0), real(n, 3)})[0], 6, n[0]);
}

Value unary(const Operation& n, StringRef op) {
  const bool isLast = n.flag("channels_last");
  const Value y = n.with(op, {isLast ? moveAxis(real(n, 0), -1, 1) : real(n, 0)})[0];
  return levelsOf(n, isLast ? moveAxis(y, 1, -1) : y, 3, n[0]);
}

/// Before opset 13, all the axes from `axis` on counted as one.
Value quantizedSoftmax(const Operation& n) {
  const Value x = real(n, 0);
  const unsigned axis = x.axis(n.integer("axis", -1));
  const Value rows = n.integer("opset") < 13 ? n.as("Flatten", {x}, {{"axis", axis}})[0] : x;
  return levelsOf(n, reshape(softmax(rows, n.integer("opset") < 13 ? 1 : axis), x.shape()), 3,
                  n[0]);
}

Value quantizedConcat(const Operation& n) {
  Values parts;
  for (unsigned i = 2; n.has(i); i += 3) parts.push_back(real(n, i));
  return levelsOf(n, join(parts, n.integer("axis")), 0, n[2]);
}

Value quantizedGemm(const Operation& n) {
  Value y = n.with("Gemm", {real(n, 0), real(n, 3, n.flag("transB") ? 0 : 1)})[0];
  if (n.has(6)) y = y + cast(n[6], DType::F32) * n[1] * n[4] * n.real("alpha", 1);
  return n.has(7) ? levelsOf(n, y, 7, n[0]) : y;
}

}  // namespace

void addFusedQuantized(OperatorTable& table) {
  table.add("com.microsoft.MatMulIntegerToFloat", integerProduct);
  table.add("com.microsoft.DynamicQuantizeMatMul", dynamicProduct);
  table.add("com.microsoft.DynamicQuantizeLSTM", dynamicLstm,
            "As LSTM. Its activations are not quantised.");
  table.add("com.microsoft.QGemm", quantizedGemm);
  table.add("com.microsoft.QLinearConcat", quantizedConcat);
  table.add("com.microsoft.QLinearSoftmax", quantizedSoftmax);
  table.add("com.microsoft.QLinearAdd", [](const Operation& n) { return binary(n, "Add"); });
  table.add("com.microsoft.QLinearMul", [](const Operation& n) { return binary(n, "Mul"); });
  table.add("com.microsoft.QLinearSigmoid", [](const Operation& n) { return unary(n, "Sigmoid"); });
  table.add("com.microsoft.QLinearLeakyRelu",
            [](const Operation& n) { return unary(n, "LeakyRelu"); });
  table.add("com.microsoft.QLinearAveragePool",
            [](const Operation& n) { return unary(n, "AveragePool"); });
  table.add("com.microsoft.QLinearGlobalAveragePool",
            [](const Operation& n) { return unary(n, "GlobalAveragePool"); });
  for (const StringRef name : {"QuantizeLinear", "DequantizeLinear"}) {
    table.alias(concat("com.microsoft.", name), name);
  }
}

}  // namespace vkc::onnx
