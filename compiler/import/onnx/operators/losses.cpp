// The losses of classification.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

Value negativeLogLikelihood(const Operation& n, const Value& logProbabilities) {
  const DType dtype = logProbabilities.dtype();
  const Value isCounted =
      n.has("ignore_index") ? n[1].call("aten.ne.Scalar", {n.integer("ignore_index")}, DType::Bool)
                            : n.b.full(n[1].shape(), true, DType::Bool);
  const Value classes = where(isCounted, n[1], 0);
  const Value weights =
      n.has(2) ? where(isCounted, take(n[2], 0, classes), 0) : cast(isCounted, dtype);
  const Value chosen = pick(logProbabilities.call("aten.gather", {1, unsqueeze(classes, 1)}), 1, 0);
  Value losses = where(isCounted, chosen * weights * -1, 0);
  const StringRef reduction = n.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  return reduction == "sum" ? sum(losses, {}) : sum(losses, {}) / sum(weights, {});
}

Values crossEntropy(const Operation& n) {
  const Value logProbabilities = n[0].call("aten._log_softmax", {1});
  return {negativeLogLikelihood(n, logProbabilities), logProbabilities};
}

}  // namespace

void addLosses(OperatorTable& table) {
  table.add("NegativeLogLikelihoodLoss",
            [](const Operation& n) { return negativeLogLikelihood(n, n[0]); });
  table.add("SoftmaxCrossEntropyLoss", crossEntropy);
}

}  // namespace vkc::onnx
