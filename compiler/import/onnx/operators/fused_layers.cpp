// ONNX Runtime's fused norms, activations and layers, as the standard operators that they join.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

Value normalized(const Operation& n, StringRef norm, Values inputs) {
  return n.as(norm, std::move(inputs), {{"epsilon", n.real("epsilon", 1e-12)}})[0];
}

/// A skip may lack the batch, and outputs 1 and 2 are for training.
Values skipLayerNorm(const Operation& n) {
  const Value total = plus(n[0] + n[1], n.optional(4));
  return {normalized(n, "LayerNormalization", {total, n[2], n.optional(3)}), {}, {}, total};
}

Values skipRmsNorm(const Operation& n) {
  const Value total = plus(n[0] + n[1], n.optional(3));
  return {normalized(n, "RMSNormalization", {total, n[2]}), {}, {}, total};
}

Values embedAndNormalize(const Operation& n) {
  const Value positions = n.has(8) ? n[8] : n.b.arange(n[0].size(1));
  Value total = take(n[2], 0, n[0]) + take(n[3], 0, positions);
  if (n.has(1)) total = total + take(n[4], 0, n[1]);
  const Value lengths = n.has(7) ? sum(cast(equal(n[7], 1), DType::I32), {1})
                                 : n.b.full({n[0].size(0)}, 0, DType::I32);
  return {normalized(n, "LayerNormalization", {total, n[5], n[6]}), lengths, total};
}

Value gelu(const Operation& n, StringRef approximation) {
  return plus(n[0], n.optional(1)).call("aten.gelu", {approximation});
}

Value fusedMatmul(const Operation& n) {
  const auto operand = [&](unsigned i, StringRef side) {
    const Value x = n.flag(concat("transBatch", side)) ? moveAxis(n[i], 0, -2) : n[i];
    return n.flag(concat("trans", side)) && x.rank() > 1 ? transpose(x, -1, -2) : x;
  };
  return matmul(operand(0, "A"), operand(1, "B")) * n.real("alpha", 1);
}

/// `parameters` are the activation's alpha and beta, or Clip's bounds.
Value activated(const Operation& n, const Value& x, const std::vector<double>& parameters) {
  if (!n.has("activation")) return x;
  const StringRef name = n.choice(
      "activation", {"Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip"});
  const size_t count = name == "LeakyRelu" ? 1 : name == "HardSigmoid" || name == "Clip" ? 2 : 0;
  refuseUnless(parameters.size() >= count, "its activation needs ", count, " parameters");
  if (name == "Clip") return clamp(x, parameters[0], parameters[1]);
  return n.as(
      name, {x},
      {{"alpha", count > 0 ? parameters[0] : 0}, {"beta", count > 1 ? parameters[1] : 0}})[0];
}

Value fusedConvolution(const Operation& n) {
  const Value y = n.with("Conv", {n[0], n[1], n.optional(2)})[0];
  return activated(n, plus(y, n.optional(3)), n.reals("activation_params"));
}

Value fusedGemm(const Operation& n) {
  std::vector<double> parameters = n.reals("activation_alpha");
  llvm::append_range(parameters, n.reals("activation_beta"));
  return activated(n, n.with("Gemm", n.values())[0], parameters);
}

}  // namespace

void addFusedLayers(OperatorTable& table) {
  // ONNX Runtime has this one in the default domain.
  table.add("SimplifiedLayerNormalization",
            [](const Operation& n) { return n.with("RMSNormalization", n.values()); });
  table.add("com.microsoft.SkipLayerNormalization", skipLayerNorm);
  table.add("com.microsoft.SkipSimplifiedLayerNormalization", skipRmsNorm);
  table.add("com.microsoft.EmbedLayerNormalization", embedAndNormalize);
  table.add("com.microsoft.Gelu", [](const Operation& n) { return gelu(n, "none"); });
  table.add("com.microsoft.BiasGelu", [](const Operation& n) { return gelu(n, "none"); });
  table.add("com.microsoft.FastGelu", [](const Operation& n) { return gelu(n, "tanh"); });
  table.add("com.microsoft.QuickGelu", [](const Operation& n) {
    return n.as("Swish", {n[0]}, {{"alpha", n.real("alpha", 1.702)}});
  });
  table.add("com.microsoft.FusedMatMul", fusedMatmul);
  table.add("com.microsoft.FusedConv", fusedConvolution);
  table.add("com.microsoft.FusedGemm", fusedGemm);
}

}  // namespace vkc::onnx
