// Softmax and the norms.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

double epsilonOf(const Operation& n) { return n.real("epsilon", 1e-5); }

/// Before opset 13, all the axes from `axis` on counted as one.
Value overRows(const Operation& n,
               llvm::function_ref<Value(const Value&, unsigned axis)> normalize) {
  const Value& x = n[0];
  const unsigned axis = x.axis(n.integer("axis", n.opset >= 13 || x.rank() == 1 ? -1 : 1));
  if (n.opset >= 13) return normalize(x, axis);
  const ArrayRef<IntExpr> shape = x.shape();
  return reshape(
      normalize(reshape(x, joined(shape.take_front(axis), elementCount(shape.drop_front(axis)))),
                axis),
      x.shape());
}

Value hardmax(const Value& x, unsigned axis) {
  const Value positions = along(x.builder->arange(x.size(axis)), axis, x.rank());
  return cast(equal(x.call("aten.argmax", {axis, true}, DType::I64), positions), x.dtype());
}

Shape normalizedShape(const Operation& n) {
  return removed(n[0].shape(), 0, n[0].axis(n.integer("axis", -1)));
}

/// ATen takes only a weight and a bias of the normalised shape; ONNX broadcasts any.
Values layerNorm(const Operation& n) {
  const Shape shape = normalizedShape(n);
  const bool areWhole = n[1].shape() == shape && (!n.has(2) || n[2].shape() == shape);
  std::vector<DType> types = {n[0].dtype()};
  if (n.outputCount() > 1) types.resize(3, n.type("stash_type", DType::F32));
  Values results = n.b.callForMany(
      "aten.native_layer_norm",
      {n[0], shape, areWhole ? n[1] : Value(), areWhole ? n.optional(2) : Value(), epsilonOf(n)},
      types);
  if (!areWhole) results[0] = n.has(2) ? results[0] * n[1] + n[2] : results[0] * n[1];
  return results;
}

Value rmsNorm(const Operation& n) {
  const Shape shape = normalizedShape(n);
  const bool isWhole = n[1].shape() == shape;
  const Value y =
      n[0].call("aten.rms_norm", {shape, isWhole ? n[1] : Value(), epsilonOf(n)}, n[1].dtype());
  return isWhole ? y : y * n[1];
}

Value groupNorm(const Operation& n, int64_t groups, const Value& scale, const Value& bias) {
  const Value& x = n[0];
  refuseUnless(groups > 0, "it needs at least one group");
  return x.call("aten.native_group_norm",
                {scale, bias, x.size(0), x.size(1), elementCount(removed(x.shape(), 0, 2)), groups,
                 epsilonOf(n)});
}

/// Before opset 21 the scale and the bias were for each group.
Value groupNormalization(const Operation& n) {
  const IntExpr repeats = floorDiv(n[0].size(1), n[1].size(0));
  return groupNorm(n, n.integer("num_groups"), repeatEach(n[1], 0, repeats),
                   repeatEach(n[2], 0, repeats));
}

Values batchNorm(const Operation& n) {
  const Value x = n[0].rank() == 1 ? unsqueeze(n[0], 1) : n[0];
  if (!n.flag("training_mode")) {
    return {reshape(x.call("aten._native_batch_norm_legit_no_training",
                           {n[1], n[2], n[3], n[4], 0, epsilonOf(n)}),
                    n[0].shape())};
  }
  Sizes axes = axesFrom(2, x.rank());
  axes.push_back(0);
  const Values moments =
      n.b.callForMany("aten.var_mean.correction", {x, axes, 0}, {n[4].dtype(), n[3].dtype()});
  const double kept = n.real("momentum", 0.9);
  const Value y =
      x.call("aten._native_batch_norm_legit.no_stats", {n[1], n[2], true, 0, epsilonOf(n)});
  return {reshape(y, n[0].shape()), n[3] * kept + moments[1] * (1 - kept),
          n[4] * kept + moments[0] * (1 - kept)};
}

Value localResponseNorm(const Operation& n) {
  const Value x = cast(n[0], DType::F32);
  const int64_t size = n.integer("size");
  const Shape none(x.rank(), 0);
  const Value squares = pad(x * x, replaced(none, 1, (size - 1) / 2), replaced(none, 1, size / 2));
  const Value level =
      mean(squares.call("aten.unfold", {1, size, 1}), {-1}) * n.real("alpha", 1e-4) +
      n.real("bias", 1);
  return cast(x * level.call("aten.pow.Tensor_Scalar", {-n.real("beta", 0.75)}), n[0].dtype());
}

Value lpNorm(const Operation& n) {
  const Value norm = n[0].call("aten.linalg_vector_norm",
                               {n.integer("p", 2), n.integer("axis", -1), true}, DType::F32);
  return n[0] / where(norm > 0, norm, 1);
}

Value meanVarianceNorm(const Operation& n) {
  const Sizes axes = n.has("axes") ? n.integers("axes") : Sizes{0, 2, 3};
  const Value x = cast(n[0], DType::F32);
  const Value centered = x - mean(x, axes, true);
  const Value deviation = mean(centered * centered, axes, true).call("aten.sqrt");
  return cast(centered / (deviation + n.real("epsilon", 1e-9)), n[0].dtype());
}

}  // namespace

void addNormalization(OperatorTable& table) {
  table.add("Softmax", [](const Operation& n) { return overRows(n, softmax); });
  table.add("LogSoftmax", [](const Operation& n) {
    return overRows(
        n, [](const Value& x, unsigned axis) { return x.call("aten._log_softmax", {axis}); });
  });
  table.add("Hardmax", [](const Operation& n) { return overRows(n, hardmax); });
  table.add("LayerNormalization", layerNorm);
  table.add("RMSNormalization", rmsNorm);
  table.add("GroupNormalization", groupNormalization);
  table.add("InstanceNormalization", [](const Operation& n) {
    return groupNorm(n, staticSize(n[0].size(1), "the number of channels"), n[1], n[2]);
  });
  table.add("BatchNormalization", batchNorm);
  table.add("LRN", localResponseNorm);
  table.add("LpNormalization", lpNorm);
  table.add("MeanVarianceNormalization", meanVarianceNorm);
}

}  // namespace vkc::onnx
