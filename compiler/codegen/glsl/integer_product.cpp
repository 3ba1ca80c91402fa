#include "compiler/codegen/glsl/integer_product.h"

#include "compiler/ir/core/rewrite.h"

namespace vkc {
namespace {

/// One 16-byte fetch of 4-bit weights.
constexpr unsigned kLongestBlock = 32;

Expr sumOfProducts(Accessor& accessor, ArrayRef<Expr> a, ArrayRef<Expr> b) {
  Expr sum = intLiteral(0);
  for (auto [left, right] : llvm::zip(a, b)) sum = sum + accessor.dotOfBytes(left, right);
  return convert(sum, ScalarType::Float);
}

Expr sumOfBytes(Accessor& accessor, ArrayRef<Expr> words) {
  return sumOfProducts(accessor, words, std::vector(words.size(), intLiteral(0x01010101)));
}

}  // namespace

std::optional<IntegerProduct> IntegerProduct::match(const KernelContext& context) {
  const Node& node = context.node;
  const std::vector<unsigned> inner = innerAxes(node);
  if (!context.variant.features.integerDotProduct || node.primitive != Primitive::Contract ||
      inner.size() != 1) {
    return std::nullopt;
  }
  IntegerProduct product;
  std::vector<Expr> parameters;
  for (unsigned i : {0, 1}) {
    const std::optional<Dequantization> parts = matchDequantization(node.operands[i]);
    if (!parts || !loadsNarrowIntegers(parts->integers)) return std::nullopt;
    product.operands_[i] = *parts;
    parameters.push_back(parts->scale);
    if (parts->zeroPoint) parameters.push_back(parts->zeroPoint);
  }
  for (unsigned length = kLongestBlock; length >= 4; length /= 2) {
    product.blocks_ = groupOf(node, inner, inner[0], length);
    auto holds = [&](const Expr& each) { return isSameInEveryLane(node, each, product.blocks_); };
    if (mod(elementCount(node.inner), length) == 0 && llvm::all_of(parameters, holds)) {
      return product;
    }
  }
  return std::nullopt;
}

IntegerProduct::Block IntegerProduct::load(Accessor& accessor, unsigned operand,
                                           const Indices& point) const {
  const Dequantization& parts = operands_[operand];
  std::vector<Expr> integers;
  for (const Indices& lane : blocks_.lanes(point))
    integers.push_back(reindex(parts.integers, lane));
  Block block;
  for (size_t first = 0; first < integers.size(); first += 4) {
    block.words.push_back(accessor.bytesOf(ArrayRef(integers).slice(first, 4)));
  }
  const double factor = 1 << (8 - bitWidth(parts.integers->source->dtype));
  block.scale = reindex(parts.scale, point) * floatLiteral(1 / factor);
  if (parts.zeroPoint) block.zeroPoint = reindex(parts.zeroPoint, point) * floatLiteral(factor);
  return block;
}

Expr IntegerProduct::multiply(Accessor& accessor, const Block& a, const Block& b) {
  // sum((a - p) * (b - q)) = sum(a * b) - p * sum(b) - q * (sum(a) - n * p). No term passes 2^24.
  Expr sum = sumOfProducts(accessor, a.words, b.words);
  if (a.zeroPoint) sum = sum - a.zeroPoint * sumOfBytes(accessor, b.words);
  if (b.zeroPoint) {
    Expr centred = sumOfBytes(accessor, a.words);
    const auto length = static_cast<double>(4 * a.words.size());
    if (a.zeroPoint) centred = centred - floatLiteral(length) * a.zeroPoint;
    sum = sum - b.zeroPoint * centred;
  }
  return sum * a.scale * b.scale;
}

}  // namespace vkc
