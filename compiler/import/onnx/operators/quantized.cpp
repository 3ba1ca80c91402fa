// QuantizeLinear, DequantizeLinear and the integer operators. They take the form that PyTorch's
// quantised models have, so weights stay integers and products may use integer dot products.

#include "compiler/import/onnx/operators/quantized.h"

#include "compiler/import/onnx/operators/window.h"

namespace vkc::onnx {
namespace {

bool isScalar(const Value& x) { return !x || elementCount(x.shape()) == 1; }

/// The part of `x` that each element of `parameters` is for: all, a slice, or part of a row.
Shape blockOf(const Value& x, const Value& parameters, int64_t axis, int64_t blockSize = 0) {
  if (isScalar(parameters)) return x.shape();
  if (blockSize > 0) return replaced(Shape(x.rank(), 1), x.axis(axis), blockSize);
  return replaced(x.shape(), x.axis(axis), 1);
}

Shape blockOf(const Operation& n) {
  return blockOf(n[0], n[1], n.integer("axis", 1), n.integer("block_size", 0));
}

/// `scaled` is divided by the scale already: ATen would multiply by its reciprocal, and so round
/// some ties the other way.
Value rounded(const Value& scaled, const Value& zeroPoint, const Shape& block,
              const ElementType& type) {
  refuseUnless(type.dtype && scalarTypeOf(*type.dtype) == ScalarType::Int && type.bits <= 16,
               "quantising to the element type ", type.name, " is not supported");
  const Value ones = scaled.builder->full(zeroPoint ? zeroPoint.shape() : Shape(), 1, DType::F32);
  Value levels = scaled.call("torchao.quantize_affine",
                             {isScalar(zeroPoint) ? scaled.shape() : block, ones, zeroPoint,
                              std::nullopt, type.least(), type.greatest()},
                             type.dtype == DType::I4 ? DType::I8 : *type.dtype);
  if (type.isStorageOnly) levels.storedType = &type;
  return levels;
}

/// `parameters` in a shape that broadcasts to that of `x`.
Value spread(const Value& parameters, const Value& x, int64_t axis, int64_t blockSize) {
  if (isScalar(parameters)) return reshape(parameters, {});
  if (blockSize <= 0) return along(parameters, x.axis(axis), x.rank());
  return slice(repeatEach(parameters, axis, blockSize), axis, 0, x.size(axis));
}

Value quantizeLinear(const Operation& n) {
  const Value scale = spread(n[1], n[0], n.integer("axis", 1), n.integer("block_size", 0));
  const DType precision = n.type("precision", n[1].isFloat() ? n[1].dtype() : DType::F32);
  const Value quotient =
      cast(cast(n[0], precision).call("aten.div.Tensor", {scale}, DType::F32), precision);
  const int64_t declared = n.integer("output_dtype", 0);
  const ElementType& type = n.has(2)        ? n[2].type()
                            : declared != 0 ? elementType(declared)
                                            : elementTypeOf(DType::U8);
  return rounded(quotient, n.optional(2), blockOf(n), type);
}

Value dequantizeLinear(const Operation& n) {
  return dequantize(n[0], n[1], n.optional(2), blockOf(n), n.type("output_dtype", n[1].dtype()));
}

Values dynamicQuantizeLinear(const Operation& n) {
  const Value low = clamp(n[0].call("aten.amin"), std::nullopt, 0);
  const Value width = clamp(n[0].call("aten.amax"), 0, std::nullopt) - low;
  const Value scale = where(width > 0, width / 255, 1);
  const ElementType& type = elementTypeOf(DType::U8);
  const Value zeroPoint = rounded((0 - low) / scale, {}, {}, type);
  return {rounded(n[0] / scale, zeroPoint, {}, type), scale, zeroPoint};
}

/// An operand of an integer operator. Its parameters are for all of it, or run along `axis`.
struct Quantized {
  Value levels, zeroPoint;
  int64_t axis;

  Value broadcast(const Value& parameters) const {
    return parameters.rank() > 1 ? parameters : spread(parameters, levels, axis, 0);
  }
  Value integers() const {
    const Value wide = cast(levels, DType::I32);
    return zeroPoint ? wide - broadcast(zeroPoint) : wide;
  }
  /// With no scale, the integers as floats.
  Value reals(Value scale = {}) const {
    if (!scale)
      scale = levels.builder->full(zeroPoint ? zeroPoint.shape() : Shape(), 1, DType::F32);
    if (scale.rank() > 1 || (zeroPoint && zeroPoint.rank() > 1))
      return cast(integers(), DType::F32) * broadcast(scale);
    return dequantize(levels, scale, zeroPoint, blockOf(levels, scale, axis), DType::F32);
  }
};

/// A model nearly always casts the result to float32, and only a product of floats has fast
/// kernels.
Value withFloatForm(Value exact, const Value& asFloat) {
  exact.asFloat = std::make_shared<Value>(asFloat);
  return exact;
}

Value matmulInteger(const Operation& n) {
  const Quantized a{n[0], n.optional(2), -2};
  const Quantized b{n[1], n.optional(3), -1};
  return withFloatForm(matmul(a.integers(), b.integers()), matmul(a.reals(), b.reals()));
}

Value convolutionInteger(const Operation& n) {
  const Quantized x{n[0], n.optional(2), 1};
  const Quantized weight{n[1], n.optional(3), 0};
  return withFloatForm(convolve(n, x.integers(), weight.integers(), {}),
                       convolve(n, x.reals(), weight.reals(), {}));
}

/// Inputs 6 and 7 are the result's scale and zero point.
Value requantized(const Operation& n, const Value& y) {
  return rounded(y / spread(n[6], y, -2, 0), n[7], blockOf(y, n[7], -2), n[7].type());
}

Value qLinearMatmul(const Operation& n) {
  return requantized(
      n, matmul(Quantized{n[0], n[2], -2}.reals(n[1]), Quantized{n[3], n[5], -1}.reals(n[4])));
}

Value qLinearConvolution(const Operation& n) {
  const Value bias = n.has(8) ? cast(n[8], DType::F32) * n[1] * n[4] : Value();
  return requantized(n, convolve(n, Quantized{n[0], n[2], 1}.reals(n[1]),
                                 Quantized{n[3], n[5], 0}.reals(n[4]), bias));
}

Value shiftedDown(GraphBuilder& b, const Tensor& bytes, int64_t offset) {
  Tensor shifted(DType::I8, bytes.shape().vec());
  llvm::transform(bytes.bytes(), shifted.mutableBytes().begin(),
                  [&](uint8_t byte) { return static_cast<uint8_t>(byte - offset); });
  return b.constant(shifted);
}

}  // namespace

SignedWeight::SignedWeight(const Value& x) : levels(x) {
  const Tensor& data = x.lowered.node->data;
  if (!data || data.dtype() != DType::U8) return;
  offset = (x.type().greatest() + 1) / 2;
  levels = shiftedDown(*x.builder, data, offset);
}

Value dequantize(const Value& x, const Value& scale, const Value& zeroPoint, const Shape& block,
                 DType dtype) {
  GraphBuilder& b = *x.builder;
  const SignedWeight weight(x);
  Value zero = zeroPoint;
  if (weight.offset != 0) {
    // As a constant, a zero point that becomes 0 is seen to be so.
    const Tensor given = zero ? b.constantOf(zero) : Tensor(DType::U8, {});
    zero = given && given.dtype() == DType::U8 ? shiftedDown(b, given, weight.offset)
                                               : cast(zero, DType::I32) - weight.offset;
  }
  const bool isZero = zero && zero.lowered.node->data &&
                      llvm::all_of(zero.lowered.node->data.bytes(), std::logical_not());
  if (zero && isScalar(zero)) zero = expand(reshape(zero, {}), scale.shape());
  return weight.levels.call("torchao.dequantize_affine", {block, scale, isZero ? Value() : zero},
                            dtype);
}

void addQuantized(OperatorTable& table) {
  table.add("QuantizeLinear", quantizeLinear, "To integers.").storage = OperatorTable::Reads;
  table.add("DequantizeLinear", dequantizeLinear, "From integers.").storage = OperatorTable::Reads;
  table.add("DynamicQuantizeLinear", dynamicQuantizeLinear);
  table.add("MatMulInteger", matmulInteger);
  table.add("ConvInteger", convolutionInteger);
  table.add("QLinearMatMul", qLinearMatmul);
  table.add("QLinearConv", qLinearConvolution);
}

}  // namespace vkc::onnx
