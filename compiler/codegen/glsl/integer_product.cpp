#include "compiler/codegen/glsl/integer_product.h"

#include "compiler/codegen/plans/matmul_plan.h"
#include "compiler/ir/core/padding.h"
#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// One 16-byte fetch of 4-bit weights, and one of bytes.
constexpr unsigned kLongestScaledBlock = 32;
constexpr unsigned kLongestUnscaledBlock = 16;
/// A sum of this many products of bytes fits an int.
constexpr int64_t kLongestIntegerSum = (1 << 17) - 1;

/// What makes a signed byte unsigned.
constexpr int32_t kByteBias = 128;

Expr sumOfProducts(Accessor& accessor, ArrayRef<Expr> a, ArrayRef<Expr> b) {
  return convert(accessor.dotOfBytes(intLiteral(0), a, b), ScalarType::Float);
}

Expr everyByte(uint8_t byte) { return intLiteral(static_cast<int32_t>(byte * 0x01010101U)); }

/// What takes the bias of the second operand's bytes out of their products with `first`.
Expr lessBias(Accessor& accessor, const IntegerProduct::Block& first) {
  if (!accessor.mixesSigns()) return intLiteral(0);
  const std::vector biases(first.words.size(), everyByte(kByteBias));
  return accessor.computed(intLiteral(0) - accessor.dotOfBytes(intLiteral(0), first.words, biases));
}

}  // namespace

std::optional<IntegerProduct> IntegerProduct::match(const KernelContext& context) {
  const Node& node = context.node;
  const std::vector<unsigned> inner = innerAxes(node);
  if (!context.variant.features.hasDotProducts() || node.primitive != Primitive::Contract ||
      inner.empty()) {
    return std::nullopt;
  }
  IntegerProduct product;
  product.isUnscaled_ =
      multipliesBytes(node) && elementCount(node.inner).max() <= kLongestIntegerSum;
  std::vector<Expr> parameters;
  for (unsigned i : {0, 1}) {
    const std::optional<Dequantization> parts = matchDequantization(node.operands[i]);
    if (!parts || !loadsNarrowIntegers(parts->integers)) return std::nullopt;
    product.operands_[i] = *parts;
    for (const Expr& each : {parts->scale, parts->zeroPoint, parts->isInside}) {
      if (each) parameters.push_back(each);
    }
  }
  const unsigned axis = depthVectorAxis(node);
  const IntExpr& extent = node.inner[axis - node.rank()];
  for (unsigned length = product.isUnscaled_ ? kLongestUnscaledBlock : kLongestScaledBlock;
       length >= 4; length /= 2) {
    product.blocks_ = groupOf(node, inner, axis, length);
    auto holds = [&](const Expr& each) { return isSameInEveryLane(node, each, product.blocks_); };
    const IntExpr padded =
        product.isUnscaled_ && extent.isConstant() ? ceilDiv(extent, 4) * 4 : extent;
    if (mod(padded, length) == 0 && llvm::all_of(parameters, holds)) return product;
  }
  return std::nullopt;
}

IntegerProduct::Block IntegerProduct::load(Accessor& accessor, unsigned operand,
                                           const Indices& point) const {
  const Dequantization& parts = operands_[operand];
  std::vector<Expr> integers;
  for (const Indices& lane : blocks_.lanes(point))
    integers.push_back(reindex(parts.integers, lane));
  const int32_t factor = 1 << (8 - bitWidth(parts.integers->source->dtype));
  const int32_t bias = operand == 1 && accessor.mixesSigns() ? kByteBias : 0;
  Block block;
  for (size_t first = 0; first < integers.size(); first += 4) {
    const ArrayRef<Expr> lanes = ArrayRef(integers).drop_front(first).take_front(4);
    Expr word = accessor.bytesOf(lanes, /*asUnsigned=*/bias != 0);
    if (parts.isInside)
      word = select(reindex(parts.isInside, point), word, everyByte(parts.padding + bias));
    // A zero in one operand cancels whatever lies past the end of the other.
    const Axis& depth = blocks_.axes.back();
    if (const int64_t rest = mod(depth.extent, 4).offset();
        rest != 0 && operand == 1 && !readsPadding(parts.integers, depth.id, depth.extent)) {
      const Expr isWhole =
          nonNegative(depth.extent - point[depth.id] - static_cast<int64_t>(first) - 4);
      const int32_t kept = (1 << 8 * rest) - 1;
      const Expr zeros = apply(ExprKind::And, {everyByte(bias), intLiteral(~kept)});
      word = select(isWhole, word, apply(ExprKind::And, {word, intLiteral(kept)}) + zeros);
    }
    block.words.push_back(word);
  }
  block.scale = reindex(parts.scale, point) * floatLiteral(1.0 / factor);
  if (parts.zeroPoint) block.zeroPoint = reindex(parts.zeroPoint, point) * floatLiteral(factor);
  return block;
}

Expr IntegerProduct::addProducts(Accessor& accessor, const Expr& total, const Block& a,
                                 const Block& b) {
  if (total->type != ScalarType::Int) return total + multiply(accessor, a, b);
  return accessor.dotOfBytes(total + lessBias(accessor, a), a.words, b.words);
}

Expr IntegerProduct::multiply(Accessor& accessor, const Block& a, const Block& b) {
  // sum((a - p) * (b - q)) = sum(a * b) - p * sum(b) - q * (sum(a) - n * p). No term passes 2^24.
  const std::vector ones(a.words.size(), everyByte(1));
  const auto length = static_cast<double>(4 * a.words.size());
  Expr sum =
      convert(accessor.dotOfBytes(lessBias(accessor, a), a.words, b.words), ScalarType::Float);
  if (a.zeroPoint) {
    const Expr bias = floatLiteral(accessor.mixesSigns() ? length * kByteBias : 0);
    sum = sum - a.zeroPoint * (sumOfProducts(accessor, ones, b.words) - bias);
  }
  if (b.zeroPoint) {
    Expr centred = sumOfProducts(accessor, a.words, ones);
    if (a.zeroPoint) centred = centred - floatLiteral(length) * a.zeroPoint;
    sum = sum - b.zeroPoint * centred;
  }
  return sum * (a.scale * b.scale);
}

}  // namespace vkc
