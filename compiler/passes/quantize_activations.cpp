// A contraction runs on integer dot products if both its operands are stored in bytes or less. The
// weights already are. This gives the other operand a tensor of I8, which fusion leaves in place.
#include <cmath>

#include "compiler/ir/core/dequantization.h"
#include "compiler/ir/core/queries.h"
#include "compiler/ir/core/rewrite.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "compiler/passes/helpers/matching.h"
#include "compiler/passes/helpers/views.h"
#include "compiler/passes/passes.h"

namespace vkc {
namespace {

constexpr int32_t kLargestLevel = 127;
/// Keeps a row of zeros from being divided by zero, and makes set_precision leave scales in fp32.
constexpr double kLeastScale = 0x1p-100;

bool isQuantizedWeight(const Expr& operand) {
  const std::optional<Dequantization> parts = matchDequantization(throughMaps(operand));
  if (!parts || parts->isInside) return false;
  const Expr integers = throughViews(parts->integers);
  return integers->source->primitive == Primitive::Constant && loadsNarrowIntegers(integers);
}

/// If `value` is `to_int(min(max(x, low), high))` within a signed or an unsigned byte: what to
/// subtract for a signed one.
std::optional<int32_t> offsetOfByte(const Expr& value) {
  if (value->kind != ExprKind::ToInt || value->operands[0]->kind != ExprKind::Min)
    return std::nullopt;
  const Expr& raised = value->operands[0]->operands[0];
  if (raised->kind != ExprKind::Max) return std::nullopt;
  const Expr& low = raised->operands[1];
  const Expr& high = value->operands[0]->operands[1];
  if (low->kind != ExprKind::Literal || high->kind != ExprKind::Literal ||
      !(low->value <= high->value))
    return std::nullopt;
  for (const int32_t offset : {0, 128}) {
    if (low->value - offset >= INT8_MIN && high->value - offset <= INT8_MAX) return offset;
  }
  return std::nullopt;
}

/// If the graph itself rounds `value` to 8 bits, as torchao's does: its parts, read from I8. All
/// the other readers of those integers then read the bytes too.
std::optional<Dequantization> readAsBytes(Function& function, const Expr& value) {
  std::optional<Dequantization> parts = matchDequantization(throughMaps(value));
  if (!parts || parts->isInside) return std::nullopt;
  const Expr integers = throughViews(parts->integers);
  Node& wide = *integers->source;
  if (wide.primitive != Primitive::Map) return std::nullopt;
  if (const std::optional<int32_t> offset = offsetOfByte(wide.result);
      offset && !wide.computesBytes()) {
    Node* narrow = function.add(wide);
    narrow->dtype = DType::I8;
    narrow->result = wide.result + intLiteral(-*offset);
    wide.result = loadInPlace(narrow) + intLiteral(*offset);
  }
  // By now it is bytes, a view of bytes, or bytes plus an offset.
  Expr bytes = throughMaps(integers);
  if (wide.computesBytes() || isView(wide)) {
    bytes = throughViews(integers);
  } else if (bytes->kind == ExprKind::Add && bytes->operands[1]->kind == ExprKind::Literal) {
    parts->zeroPoint = (parts->zeroPoint ? parts->zeroPoint : floatLiteral(0)) -
                       floatLiteral(bytes->operands[1]->value);
    bytes = Expr(bytes->operands[0]);
  }
  if (bytes->kind != ExprKind::Load || !bytes->source->computesBytes()) return std::nullopt;
  parts->integers = bytes;
  return parts;
}

Expr valueOf(const Dequantization& parts) {
  const Expr levels = convert(parts.integers, ScalarType::Float);
  return (parts.zeroPoint ? levels - parts.zeroPoint : levels) * parts.scale;
}

/// The sum of the weights for each result, as a constant.
Expr sumOfWeights(Function& function, const Node& node, const Expr& weights) {
  const uint64_t outer = weights->axes & axisBits(0, node.rank());
  const Subspace sums(node.iterationSpace(),
                      outer | axisBits(node.rank(), node.rank() + node.inner.size()));
  const size_t rank = sums.shape.size() - node.inner.size();
  Node sum =
      makeNode(Primitive::Reduce, ScalarType::Float, ArrayRef(sums.shape).take_front(rank).vec(),
               node.inner, {reindex(weights, sums.point)});
  Node* constant = function.add(makeConstant(evaluateConstant(sum)));
  constant->origins = node.origins;
  return load(constant, ArrayRef(sums.element).take_front(rank).vec());
}

/// Leaves bare bytes as the operands, so that their whole sum can be one integer. The scales and
/// the zero point go to the epilogue: sum((x - z) * w) = sum(x * w) - z * sum(w), where a
/// convolution's padding is z. False if something varies along the sum, or has no reuse to pay for
/// it.
bool factorOutScales(Function& function, Node& node, unsigned side, const Dequantization& input,
                     const Expr& isInside) {
  Dequantization weights = *matchDequantization(throughMaps(node.operands[1 - side]));
  weights.integers = throughViews(weights.integers);
  const Expr zeroPoint = input.zeroPoint ? input.zeroPoint : floatLiteral(0);
  const auto isFixed = [&](const Expr& each) { return each->axes >> node.rank() == 0; };
  const bool padsWithByte = zeroPoint->kind == ExprKind::Literal &&
                            zeroPoint->value == std::round(zeroPoint->value) &&
                            zeroPoint->value >= INT8_MIN && zeroPoint->value <= INT8_MAX;
  if (weights.zeroPoint || weights.integers->source->dtype != DType::I8 ||
      !readsOnlyConstants(weights.integers) || node.inner.back().max() < 3 ||
      !isStatic(node.inner) || !isFixed(zeroPoint) || !isFixed(input.scale) ||
      !isFixed(weights.scale) || (isInside && !padsWithByte)) {
    return false;
  }
  for (const IntExpr& index : weights.integers->indices) {
    if (index.hasSymbols()) return false;
  }
  const Expr bytes = isInside
                         ? select(isInside, input.integers, convert(zeroPoint, ScalarType::Int))
                         : input.integers;
  node.operands[side] = convert(bytes, ScalarType::Float);
  node.operands[1 - side] = convert(weights.integers, ScalarType::Float);
  Expr sum = accumulator(ScalarType::Float);
  if (zeroPoint->kind != ExprKind::Literal || zeroPoint->value != 0)
    sum = sum - zeroPoint * sumOfWeights(function, node, node.operands[1 - side]);
  node.result = withAccumulator(node.result, sum * input.scale * weights.scale);
  return true;
}

/// True if the graph has rounded operand `side`, which is then read from bytes.
bool narrowRounded(Function& function, Node& node, unsigned side) {
  Expr value = node.operands[side];
  Expr isInside;
  if (value->kind == ExprKind::Select && literalValue(value->operands[2]) == 0.0) {
    isInside = value->operands[0];
    value = Expr(value->operands[1]);
  }
  const std::optional<Dequantization> input = readAsBytes(function, value);
  if (!input) return false;
  if (!factorOutScales(function, node, side, *input, isInside)) {
    node.operands[side] =
        isInside ? select(isInside, valueOf(*input), floatLiteral(0)) : valueOf(*input);
  }
  return true;
}

/// Rounds each row of `operand`, which `node` sums along `depth`, with a scale of its own.
void roundRows(Function& function, Node& node, Expr& operand, unsigned depth) {
  // The new tensors have the axes that the operand varies with, and the depth last.
  const Subspace rows(node.iterationSpace(), operand->axes | uint64_t{1} << depth);
  const Expr element = reindex(operand, rows.point);

  Node* scales = function.add(makeNode(Primitive::Reduce, ScalarType::Float,
                                       ArrayRef(rows.shape).drop_back().vec(), {rows.shape.back()},
                                       {apply(ExprKind::Abs, {element})}));
  scales->combiner = Combiner::Max;
  scales->result = apply(ExprKind::Max, {scales->result * floatLiteral(1.0 / kLargestLevel),
                                         floatLiteral(kLeastScale)});

  // A row with a NaN or an infinity has such a scale too, and so gives NaN.
  Expr level = convert(apply(ExprKind::Round, {element / loadInPlace(scales)}), ScalarType::Int);
  level = apply(ExprKind::Max, {level, intLiteral(-kLargestLevel)});
  Node* levels =
      function.add(makeMap(rows.shape, apply(ExprKind::Min, {level, intLiteral(kLargestLevel)})));
  levels->dtype = DType::I8;
  scales->origins = levels->origins = node.origins;

  const Expr scale = load(scales, ArrayRef(rows.element).drop_back().vec());
  node.result = withAccumulator(node.result, accumulator(ScalarType::Float) * scale);
  operand = convert(load(levels, rows.element), ScalarType::Float);
}

/// True if it changed `node`.
bool quantizeOperand(Function& function, Node& node, const PassOptions& options) {
  const bool weightIsFirst = isQuantizedWeight(node.operands[0]);
  if (node.inner.empty() || weightIsFirst == isQuantizedWeight(node.operands[1])) return false;
  const unsigned side = weightIsFirst ? 1 : 0;
  if (narrowRounded(function, node, side)) return true;
  const std::vector<unsigned> inner = innerAxes(node);
  if (options.quantization != Quantization::Dq8Q4 || comesFrom(node, options.keepFp32) ||
      inner.size() != 1 || mod(elementCount(node.inner), 4) != 0) {
    return false;
  }
  roundRows(function, node, node.operands[side], inner[0]);
  return true;
}

}  // namespace

Error quantizeActivations(Module& module, const PassOptions& options) {
  if (!options.target.features.hasDotProducts()) return Error::success();
  bool changed = false;
  for (Function& function : module.functions) {
    for (Node* node : function.nodes().vec()) {
      if (node->primitive == Primitive::Contract)
        changed |= quantizeOperand(function, *node, options);
    }
  }
  if (!changed) return Error::success();
  for (Function& function : module.functions) function.sortNodes();
  // Layers that read one tensor share its rounding.
  if (Error error = mergeDuplicates(module, options)) return error;
  return eliminateDeadCode(module, options);
}

}  // namespace vkc
