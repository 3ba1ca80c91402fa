// Each of ExecuTorch's quantised operators as PyTorch means it: dequantise, compute, and quantise
// the result if it is an integer. The weights keep their values and are only put back in order.

#include "compiler/import/executorch/translate.h"

namespace vkc::executorch {
namespace {

enum class EvenElement : uint8_t { LowNibble, HighNibble };

Sizes matrixSizes(const Tensor& weight, DType dtype) {
  expect(weight.shape().size() == 2 && weight.dtype() == dtype && weight.elementCount() > 0,
         "a quantised weight has the wrong form");
  return weight.shape();
}

/// ExecuTorch stores a 4-bit value plus 8.
Tensor signedNibbles(const Tensor& packed, EvenElement even) {
  Sizes sizes = matrixSizes(packed, DType::U8);
  sizes[1] *= 2;
  countElements(sizes);
  Tensor values(DType::I4, sizes);
  llvm::transform(packed.bytes(), values.mutableBytes().begin(), [&](uint8_t pair) {
    return (even == EvenElement::LowNibble ? pair : pair << 4 | pair >> 4) ^ 0x88;
  });
  return values;
}

/// It stores a 2-bit value plus 2, with the first of four in the lowest bits.
Tensor signedPairsOfBits(const Tensor& packed) {
  Sizes sizes = matrixSizes(packed, DType::U8);
  sizes[1] *= 4;
  const int64_t count = countElements(sizes);
  Tensor values(DType::I8, sizes);
  for (int64_t i = 0; i < count; ++i) {
    values.setInteger(i, (packed.bytes()[i / 4] >> (i % 4 * 2) & 3) - 2);
  }
  return values;
}

/// A block of `values` shares each of `scales`.
Argument dequantizedWeight(Translation& call, const Tensor& values, const Sizes& block,
                           const Tensor& scales, DType dtype = DType::F32,
                           const Argument& zeroPoints = {}) {
  MethodBuilder& b = call.b;
  return b.compute(
      "torchao.dequantize_affine.default",
      {use(b.addConstant(values)), integers(block), use(b.addConstant(scales)), zeroPoints}, dtype);
}

/// Scales and biases are padded to a multiple of four.
Tensor unpadded(const Tensor& padded, int64_t count) { return strided(padded, {count}, {1}); }

Argument biasAt(Translation& call, unsigned i, int64_t count) {
  if (call[i].kind == Argument::None || call.width(i) == count) return call[i];
  return use(call.b.addConstant(unpadded(call.constant(i), count)));
}

Argument perChannel(Translation& call, const Tensor& values, unsigned scales) {
  return dequantizedWeight(call, values, {1, values.shape()[1]},
                           unpadded(call.constant(scales), values.shape()[0]));
}

/// The scales are stored as [groups, channels].
void groupedLinear(Translation& call, const Argument& x, unsigned weight, unsigned scales) {
  const Tensor values = signedNibbles(call.constant(weight), EvenElement::LowNibble);
  const int64_t channels = values.shape()[0];
  const int64_t groupSize = call.integer(scales + 1);
  expect(groupSize > 0, "a group is empty");
  const Tensor byChannel = strided(call.constant(scales), {channels, values.shape()[1] / groupSize},
                                   {1, call.width(scales)});
  call.finish("aten.linear.default", {x, dequantizedWeight(call, values, {1, groupSize}, byChannel),
                                      biasAt(call, scales + 2, channels)});
}

/// Arguments 1 and 2 hold a scale and a zero point for each row.
void dynamicGroupedLinear(Translation& call) {
  Sizes row(call.b.bounds(call.tensor(0)).size(), 1);
  entry(row, row.size() - 1, "a dimension") = call.width(0);
  const Argument rounded = call.b.compute("torchao.quantize_affine.default",
                                          {call[0], integers(row), call[1], call[2]}, DType::I8);
  const Argument x = call.b.compute("torchao.dequantize_affine.default",
                                    {rounded, integers(row), call[1], call[2]}, call.resultType());
  groupedLinear(call, x, 3, 5);
}

/// Each row of `values` has one scale, or one for each of its groups.
Argument byRow(Translation& call, const Tensor& values, const Tensor& scales,
               const Argument& zeroPoints) {
  const int64_t groups = scales.elementCount() / matrixSizes(values, values.dtype())[0];
  expect(groups > 0, "a weight has too few scales");
  const Sizes block = {1, (values.shape()[1] + groups - 1) / groups};
  return dequantizedWeight(call, values, block, scales, call.resultType(), zeroPoints);
}

void embedding(Translation& call, const Tensor& values, const Argument& zeroPoints,
               unsigned indices) {
  call.finish("aten.embedding.default",
              {byRow(call, values, call.constant(1), zeroPoints), call[indices]});
}

Arguments mixedFactors(Translation& call) {
  return {call[0], byRow(call, call.constant(1), call.constant(2), call[3])};
}

// Static int8. A tensor's zero point is the argument after its scale.

Argument dequantized(Translation& call, const Argument& x, unsigned scale) {
  return call.b.compute("quantized_decomposed.dequantize_per_tensor.default",
                        {x, call[scale], call[scale + 1]}, DType::F32);
}

constexpr llvm::StringLiteral kQuantize = "quantized_decomposed.quantize_per_tensor.default";

void finishQuantized(Translation& call, Argument x, unsigned scale,
                     const Argument& activation = {}) {
  if (activation.text == "relu") {
    x = call.b.compute("aten.relu.default", {x}, DType::F32);
  } else {
    refuseUnless(activation.text.empty() || activation.text == "none", call.b.place(), ": ",
                 call.op, ": the activation '", activation.text, "' is not supported");
  }
  call.finish(kQuantize, {x, call[scale], call[scale + 1]});
}

Arguments int8LinearArguments(Translation& call, unsigned bias) {
  const Tensor values = call.constant(3);
  const int64_t channels = matrixSizes(values, DType::I8)[0];
  Argument x = call[0];
  if (call.b[call.tensor(0)].dtype != DType::I8) {
    x = call.b.compute(kQuantize, call.range(0, 2), DType::I8);
  }
  return {dequantized(call, x, 1), perChannel(call, values, 5), biasAt(call, bias, channels)};
}

void int8Linear(Translation& call) {
  finishQuantized(call,
                  call.b.compute("aten.linear.default", int8LinearArguments(call, 8), DType::F32),
                  6, call[9]);
}

void int8Convolution(Translation& call) {
  const bool isTransposed = llvm::StringRef(call.op).contains("transposed");
  const unsigned dilation = isTransposed ? 13 : 12;
  const int64_t groups = call.integer(dilation + 1);
  expect(call[9].items.size() == 2 && groups > 0, "a convolution has the wrong form");
  const int64_t height = call[9].items[0].integer;
  const int64_t width = call[9].items[1].integer;
  const int64_t in = entry(call.b.bounds(call.tensor(0)), 1, "a dimension") / groups;
  const int64_t out = entry(call.b.bounds(call.result()), 1, "a dimension");
  expect(countElements({out, in, height, width}) > 0 && out % groups == 0,
         "a convolution has the wrong form");

  // The weight is [height, width, out] if depthwise, and otherwise has a row of [height, width, in]
  // for each output channel. Its last dimension is padded.
  const Tensor stored = call.constant(3);
  const int64_t row = call.width(3);
  Tensor values;
  if (stored.shape().size() == 3) {
    values = strided(stored, {out, in, height, width}, {1, 0, width * row, row});
  } else if (isTransposed) {
    values = reshaped(strided(stored, {groups, in, out / groups, height, width},
                              {out / groups * row, 1, row, width * in, in}),
                      {groups * in, out / groups, height, width});
  } else {
    values = strided(stored, {out, in, height, width}, {row, 1, width * in, in});
  }
  const unsigned channelAxis = isTransposed ? 1 : 0;
  Sizes block = values.shape();
  const Tensor scales = unpadded(call.constant(5), std::exchange(block[channelAxis], 1));
  const Argument sum =
      call.b.compute("aten.convolution.default",
                     {dequantized(call, call[0], 1), dequantizedWeight(call, values, block, scales),
                      biasAt(call, 8, out), call[10], call[11], call[dilation],
                      integer(isTransposed), isTransposed ? call[12] : Argument(), integer(groups)},
                     DType::F32);
  finishQuantized(call, sum, 6, call[dilation + 2]);
}

void int8Add(Translation& call) {
  const Arguments terms = {dequantized(call, call[0], 2), dequantized(call, call[1], 4), call[8]};
  finishQuantized(call, call.b.compute("aten.add.Tensor", terms, DType::F32), 6);
}

/// Each scale and zero point has the least and the greatest integer after it.
void clampedAdd(Translation& call) {
  const Arguments terms = {dequantized(call, call[0], 1), dequantized(call, call[5], 6)};
  const Argument sum = call.b.compute("aten.add.Tensor", terms, DType::F32);
  call.finish(kQuantize, {sum, call[10], call[11], call[12], call[13]});
}

void int8Relu(Translation& call) {
  finishQuantized(
      call, call.b.compute("aten.relu.default", {dequantized(call, call[0], 1)}, DType::F32), 3);
}

/// Argument 3 is the reciprocal of the result's scale.
void int8PixelShuffle(Translation& call) {
  const Argument x = call.b.compute("aten.pixel_shuffle.default",
                                    {dequantized(call, call[0], 1), call[5]}, DType::F32);
  call.finish(kQuantize, {x, real(1 / call.real(3)), call[4]});
}

void addWeightOnlyRules(Rules& rules) {
  rules["et_vk.linear_q4gsw.default"] = [](Translation& call) {
    groupedLinear(call, call[0], 1, 2);
  };
  rules["et_vk.linear_qcs4w.default"] = [](Translation& call) {
    const Tensor values = signedNibbles(call.constant(1), EvenElement::HighNibble);
    call.finish("aten.linear.default", {call[0], perChannel(call, values, 2)});
  };
  rules["aten._weight_int8pack_mm.default"] = [](Translation& call) {
    matrixSizes(call.constant(1), DType::I8);
    call.finish("aten.linear.default", {call[0], perChannel(call, call.constant(1), 2)});
  };
  rules["et_vk.embedding_q4gsw.default"] = [](Translation& call) {
    const auto even = call[4].integer != 0 ? EvenElement::LowNibble : EvenElement::HighNibble;
    embedding(call, signedNibbles(call.constant(0), even), {}, 3);
  };
  for (const llvm::StringRef overload : {"default", "dtype"}) {
    rules[concat("quantized_decomposed.embedding_4bit.", overload)] = [](Translation& call) {
      embedding(call, signedNibbles(call.constant(0), EvenElement::HighNibble), call[2], 5);
    };
    rules[concat("quantized_decomposed.embedding_byte.", overload)] = [](Translation& call) {
      embedding(call, call.constant(0), call[2], 5);
    };
    rules[concat("quantized_decomposed.embedding_2bit.", overload)] = [](Translation& call) {
      embedding(call, signedPairsOfBits(call.constant(0)), call[2], 5);
    };
  }
  rules["quantized_decomposed.mixed_mm.default"] = [](Translation& call) {
    call.finish("aten.mm.default", mixedFactors(call));
  };
  rules["quantized_decomposed.mixed_linear.default"] = [](Translation& call) {
    call.finish("aten.linear.default", mixedFactors(call));
  };
}

}  // namespace

void addQuantizedRules(Rules& rules) {
  addWeightOnlyRules(rules);
  rules["torchao.choose_qparams_affine.default"] = [](Translation& call) {
    // A kernel has PyTorch's number for the type. The limits that follow say as much.
    if (call[4].kind != Argument::None) call.arguments[3] = {};
    call.finish(call.op, call.arguments);
  };
  rules["quantized_decomposed.choose_qparams.tensor"] = [](Translation& call) {
    // The kernel goes by the limits alone, and its type is a number.
    call.finish(call.op, {call[0], call[1], call[2], call[3], {Argument::Type, 0, 0, "int32"}});
  };
  rules["quantized_decomposed.add.default"] = clampedAdd;
  rules["et_vk.linear_dq8ca_q4gsw.default"] = dynamicGroupedLinear;
  rules["et_vk.linear_q8ta_q8csw.default"] = [](Translation& call) {
    call.finish("aten.linear.default", int8LinearArguments(call, 6));
  };
  rules["et_vk.q8ta_linear.default"] = rules["et_vk.q8ta_linear_gemv.default"] = int8Linear;
  for (const llvm::StringRef kind : {"", "_pw", "_dw", "_transposed"}) {
    rules[concat("et_vk.q8ta_conv2d", kind, ".default")] = int8Convolution;
  }
  rules["et_vk.q8ta_add.default"] = int8Add;
  rules["et_vk.q8ta_relu.default"] = int8Relu;
  rules["et_vk.q8ta_pixel_shuffle.default"] = int8PixelShuffle;
}

}  // namespace vkc::executorch
