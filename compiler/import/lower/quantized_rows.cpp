// PyTorch's quantisation by token and by group: a scale for each row, or for each part of one.

#include "compiler/import/lower/quantized.h"
#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

/// The elements of a row that share a scale: as many as argument `i` says, or without it all.
IntExpr groupOf(const Arguments& args, std::optional<unsigned> i) {
  const Value x = args.tensor(0);
  const IntExpr& width = x.extent(x.rank() - 1);
  const IntExpr group = i ? min(args.size(*i), width) : width;
  refuseUnless(group.max() > 0, "a group is empty");
  return group;
}

Lowering quantizeRows(std::optional<unsigned> groupArgument) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const IntExpr group = groupOf(args, groupArgument);
    const auto divided = [&](const Indices& at) {
      return replaced(at, x.rank() - 1, floorDiv(at.back(), group));
    };
    const Value scales = b.reshape(args.tensor(1), divided(x.shape()));
    const Value zeroPoints = b.reshape(args.tensor(2), scales.shape());
    return {b.map(args.resultType(), x.shape(), [&](const Indices& at) {
      const Expr level = toFloat(x.at(at)) * (1 / toFloat(scales.at(divided(at)))) +
                         toFloat(zeroPoints.at(divided(at)));
      return clamp(unary(ExprKind::Round, level), args.real(3), args.real(4));
    })};
  };
}

Lowering dequantizeRows(std::optional<unsigned> groupArgument) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const IntExpr group = groupOf(args, groupArgument);
    return {dequantize(b, args.resultType(), x, args.tensor(1), args.optionalTensor(2),
                       joined(Shape(x.rank() - 1, 1), group))};
  };
}

/// A scale and a zero point for each row, with which it fits int8.
Lowering chooseForRows(bool isSymmetric) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const Space space(replaced(x.shape(), x.rank() - 1, 1), {groupOf(args, std::nullopt)});
    const Expr element = toFloat(x.at(replaced(space.outer, x.rank() - 1, space.inner[0])));
    const auto largest = [&](const Expr& each) {
      return maximum(b.reduce(Combiner::Max, DType::F32, space, each).at(space.outer), 0);
    };
    const auto results = [&](const Expr& scale, const Expr& zeroPoint) -> Results {
      return {b.full(args.resultType(0), space.shape, scale),
              b.full(args.resultType(1), space.shape, zeroPoint)};
    };
    if (isSymmetric) return results(maximum(largest(abs(element)), 1e-5) / 127, floatLiteral(0));
    const Expr below = largest(-element);
    const Expr above = largest(element);
    const Expr scale = maximum((below + above) / 255, std::numeric_limits<float>::epsilon());
    const Expr zeroPoint =
        where((above - below) / scale > 1, below / scale - 128, 127 - above / scale);
    return results(scale, unary(ExprKind::Round, clamp(zeroPoint, -128, 127)));
  };
}

}  // namespace

void addQuantizedRows(OperatorTable& table) {
  table.add({"quantized_decomposed.choose_qparams_per_token"},
            inFullPrecision(chooseForRows(true)));
  table.add({"quantized_decomposed.choose_qparams_per_token_asymmetric"},
            inFullPrecision(chooseForRows(false)));
  table.add({"quantized_decomposed.quantize_per_token"}, quantizeRows(std::nullopt));
  table.add({"quantized_decomposed.dequantize_per_token"}, dequantizeRows(std::nullopt));
  table.add({"quantized_decomposed.quantize_per_channel_group"}, quantizeRows(6));
  table.add({"quantized_decomposed.dequantize_per_channel_group"}, dequantizeRows(6));
}

}  // namespace vkc::lowering
