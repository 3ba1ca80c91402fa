// Operands for kernels that multiply in halves. What is stored in halves, or in fewer bits, gets
// there without ever being a float.
#include <cmath>

#include "compiler/codegen/glsl/accessor.h"
#include "compiler/ir/core/dequantization.h"
#include "compiler/ir/core/geometry.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {
namespace {

bool isZero(const Expr& expr) { return expr->kind == ExprKind::Literal && expr->value == 0; }

bool loadsHalves(const Expr& expr) {
  return expr->kind == ExprKind::Load && storedTypeOf(*expr->source) == DType::F16;
}

bool convertsNarrowIntegers(const Expr& expr) {
  return expr->kind == ExprKind::ToFloat && expr->operands[0]->kind == ExprKind::Load &&
         isNarrowInteger(storedTypeOf(*expr->operands[0]->source));
}

/// Multiplied in halves, these give the same as if the product of floats were rounded.
bool multipliesHalves(const Expr& expr) {
  return expr->kind == ExprKind::Mul && llvm::all_of(expr->operands, [](const Expr& factor) {
           return loadsHalves(factor) || convertsNarrowIntegers(factor);
         });
}

std::vector<Expr> operandOfEach(ArrayRef<Expr> lanes, unsigned operand) {
  std::vector<Expr> operands;
  for (const Expr& lane : lanes) operands.push_back(isZero(lane) ? lane : lane->operands[operand]);
  return operands;
}

}  // namespace

std::string Accessor::fieldAsHalf(const Expr& load, int unit) {
  const auto [word, offset] = fetchField(*load->source, boundIndices(load));
  const std::optional<int64_t> side = floorDiv(offset, 16).constant();
  if (!side) {
    const Expr scaled = convert(load, ScalarType::Float) * floatLiteral(std::exp2(unit));
    return concat("float16_t(", value(scaled), ")");
  }
  const std::string fields = concat("fieldsAsHalves(", word, ", ", index(mod(offset, 16)), ", ",
                                    bitWidth(load->source->dtype), ", ", unit, ")");
  return let("f16vec2", fields) + (*side == 0 ? ".x" : ".y");
}

std::string Accessor::half(const Expr& expr) {
  if (convertsNarrowIntegers(expr)) return fieldAsHalf(expr->operands[0], 0);
  const std::string name = value(expr);
  if (const auto packed = halves_.find(name); packed != halves_.end()) {
    return let("f16vec2", concat("unpackFloat2x16(", packed->second.word, ")")) +
           (packed->second.half == 0 ? ".x" : ".y");
  }
  return concat("float16_t(", name, ")");
}

std::string Accessor::affineHalfVector(ArrayRef<Expr> lanes) {
  std::vector<AffineWeight> weights;
  for (const Expr& lane : lanes) {
    const std::optional<AffineWeight> weight = matchAffineWeight(lane);
    // A scale that is merely loaded may be a float with digits to lose.
    if (!weight || weight->scale->kind != ExprKind::Mul) return "";
    weights.push_back(*weight);
  }
  if (weights.size() != 4) return "";
  std::vector<std::string> fractions;
  std::vector<std::string> scales;
  std::vector<std::string> offsets;
  for (const auto& [integers, scale, offset] : weights) {
    // A scale of fractions is as large as the weights, so it is no nearer to being subnormal.
    const int unit = 1 - static_cast<int>(bitWidth(integers->source->dtype));
    fractions.push_back(fieldAsHalf(integers, unit));
    scales.push_back(half(scale * floatLiteral(std::exp2(-unit))));
    offsets.push_back(offset ? half(offset) : "0");
  }
  const auto vector = [&](ArrayRef<std::string> names) {
    return let("f16vec4", concat("f16vec4(", llvm::join(names, ", "), ")"));
  };
  const std::string left = vector(fractions);
  const std::string right = vector(scales);
  const bool hasOffsets = llvm::any_of(weights, [](const auto& each) { return !!each.offset; });
  return let("f16vec4", hasOffsets ? concat("fma(", left, ", ", right, ", ", vector(offsets), ")")
                                   : concat(left, " * ", right));
}

std::string Accessor::halfVector(ArrayRef<Expr> lanes) {
  const auto areAll = [&](auto test) {
    return !isZero(lanes[0]) &&
           llvm::all_of(lanes, [&](const Expr& lane) { return isZero(lane) || test(lane); });
  };
  const auto isGuardedAsTheFirst = [&](const Expr& lane) {
    return lane->kind == ExprKind::Select && isZero(lane->operands[2]) &&
           value(lane->operands[0]) == value(lanes[0]->operands[0]);
  };
  if (areAll(isGuardedAsTheFirst)) {
    const std::string inside = halfVector(operandOfEach(lanes, 1));
    return let("f16vec4",
               concat("mix(f16vec4(0), ", inside, ", bvec4(", value(lanes[0]->operands[0]), "))"));
  }
  if (areAll(multipliesHalves)) {
    const std::string first = halfVector(operandOfEach(lanes, 0));
    return let("f16vec4", concat(first, " * ", halfVector(operandOfEach(lanes, 1))));
  }
  if (std::string weights = affineHalfVector(lanes); !weights.empty()) return weights;
  std::vector<std::string> names;
  for (const Expr& lane : lanes) names.push_back(half(lane));
  names.resize(4, "0");
  return let("f16vec4", concat("f16vec4(", llvm::join(names, ", "), ")"));
}

std::vector<Expr> Accessor::sumsOfHalfProducts(ArrayRef<Expr> a, ArrayRef<Expr> b, size_t count) {
  std::vector<std::string> sums(count / 4);
  for (size_t first = 0; first < a.size(); first += 4) {
    const std::string left = halfVector(a.slice(first, 4));
    const std::string right = halfVector(b.slice(first, 4));
    std::string& sum = sums[first % count / 4];
    sum = let("f16vec4", sum.empty() ? concat(left, " * ", right)
                                     : concat("fma(", left, ", ", right, ", ", sum, ")"));
  }
  std::vector<Expr> lanes;
  for (size_t i = 0; i < count; ++i)
    lanes.push_back(
        opaque(ScalarType::Float, concat("float(", sums[i / 4], ".", "xyzw"[i % 4], ")")));
  return lanes;
}

Expr Accessor::dotInHalves(ArrayRef<Expr> floats, ArrayRef<Expr> integers) {
  // As fractions the integers are at most a half, so a sum overflows no sooner than the floats do.
  const int unit = -static_cast<int>(bitWidth(integers.front()->source->dtype));
  std::string sum;
  for (size_t pair = 0; pair < floats.size() / 2; ++pair) {
    // The fields that are unpacked together are two elements apart.
    const size_t first = pair / 2 * 4 + pair % 2;
    const std::string left =
        let("f16vec2", concat("f16vec2(", half(floats[first]), ", ", half(floats[first + 2]), ")"));
    const std::string right = concat("f16vec2(", fieldAsHalf(integers[first], unit), ", ",
                                     fieldAsHalf(integers[first + 2], unit), ")");
    sum = let("f16vec2", sum.empty() ? concat(left, " * ", right)
                                     : concat("fma(", left, ", ", right, ", ", sum, ")"));
  }
  return opaque(ScalarType::Float, concat("float(", sum, ".x + ", sum, ".y)")) *
         floatLiteral(std::exp2(-unit));
}

void Accessor::returnFactors(ArrayRef<Expr> lanes) {
  if (!shader_.usesHalves()) return returnVectors(lanes);
  std::vector<std::string> vectors;
  for (size_t first = 0; first < lanes.size(); first += 4)
    vectors.push_back(halfVector(lanes.slice(first, 4)));
  const std::string type = concat("f16vec4[", vectors.size(), "]");
  finish(type, concat(type, "(", llvm::join(vectors, ", "), ")"));
}

}  // namespace vkc
