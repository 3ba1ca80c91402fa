// Affine quantisation, as torchao and PT2E spell it, and the blocks of a GGUF file.

#include "compiler/import/lower/quantized.h"

#include <cmath>

#include "compiler/import/operator_table.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::lowering {
namespace {

/// The same numbers in the narrowest type that holds them.
Value narrowed(Builder& b, const Value& values) {
  const Tensor& data = values.node->data;
  const auto fits = [](uint8_t byte) { return static_cast<uint8_t>(byte + 8) < 16; };
  if (!data || data.dtype() != DType::I8 || !llvm::all_of(data.bytes(), fits)) return values;
  Tensor nibbles(DType::I4, data.shape().vec());
  const ArrayRef<uint8_t> from = data.bytes();
  const llvm::MutableArrayRef<uint8_t> to = nibbles.mutableBytes();
  for (size_t i = 0; i < from.size(); ++i) to[i / 2] |= (from[i] & 15) << (i % 2 * 4);
  return b.constant(nibbles);
}

bool isAbsentOrZero(const Value& x) {
  return !x || (x.node->data &&
                llvm::all_of(x.node->data.bytes(), [](uint8_t byte) { return byte == 0; }));
}

/// A tensor's division into blocks, each with a scale and a zero point.
class Blocks {
 public:
  Blocks(const Shape& shape, const Shape& size) : size_(size) {
    refuseUnless(size.size() == shape.size(), "the block size ", size, " does not suit ", shape);
    for (auto [extent, block] : llvm::zip(shape, size)) {
      refuseUnless(block.max() > 0, "a block is empty");
      counts_.push_back(extent == block ? 1 : ceilDiv(extent, block));
    }
  }

  const Shape& counts() const { return counts_; }

  /// The element of `parameters` for the block that holds `at`.
  Expr parameter(Builder& b, const Value& parameters, const Indices& at) const {
    b.requireEqual(elementCount(parameters.shape()), elementCount(counts_),
                   "the numbers of scales and of blocks");
    Indices block;
    for (auto [index, size, count] : llvm::zip(at, size_, counts_)) {
      block.push_back(count == 1 ? 0 : floorDiv(index, size));
    }
    return toFloat(parameters.at(reshapeIndices(block, counts_, parameters.shape())));
  }

  /// The element at the inner coordinates of `space`, which has one result for each block.
  Indices element(const Space& space) const {
    Indices at;
    for (auto [block, size, offset] : llvm::zip(space.outer, size_, space.inner)) {
      at.push_back(block * size + offset);
    }
    return at;
  }

 private:
  Shape size_;
  Shape counts_;
};

/// The least and the greatest integer: arguments `first` and the next, or those of the type.
std::pair<double, double> integerRange(const Arguments& args, unsigned first, DType dtype) {
  refuseUnless(scalarTypeOf(dtype) == ScalarType::Int && bitWidth(dtype) <= 32,
               "it quantises to integers of at most 32 bits");
  return {args.has(first) ? args.real(first) : lowest(dtype)->value,
          args.has(first + 1) ? args.real(first + 1) : highest(dtype)->value};
}

Results dequantizeAffine(Builder& b, const Arguments& args) {
  return {dequantize(b, args.resultType(), args.tensor(0), args.tensor(2), args.optionalTensor(3),
                     args.sizes(1))};
}

Results quantizeAffine(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const Value zeroPoints = args.optionalTensor(3);
  const Blocks blocks(x.shape(), args.sizes(1));
  const std::pair<double, double> range = integerRange(args, 5, args.resultType());
  return {b.map(args.resultType(), x.shape(), [&](const Indices& at) {
    const Expr scale = blocks.parameter(b, args.tensor(2), at);
    Expr level = unary(ExprKind::Round, toFloat(x.at(at)) * (1 / scale));
    if (zeroPoints) level = level + blocks.parameter(b, zeroPoints, at);
    return clamp(level, range.first, range.second);
  })};
}

Results chooseParameters(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const llvm::StringRef mapping = args.text(1);
  refuseUnless(mapping == "ASYMMETRIC" || mapping == "SYMMETRIC", "the mapping is ", mapping);
  const Blocks blocks(x.shape(), args.sizes(2));
  // A Vulkan delegate does not record the type, and has only int8.
  const DType target = args.has(3) ? args.type(3) : DType::I8;
  const std::pair<double, double> range = integerRange(args, 4, target);
  const double levels = range.second - range.first;
  const double epsilon = args.has(6) ? args.real(6) : std::numeric_limits<float>::min();

  const Space space(blocks.counts(), args.sizes(2));
  const Expr element = toFloat(x.at(blocks.element(space)));
  const Expr extreme = accumulator(ScalarType::Float);
  const Expr low =
      b.reduce(Combiner::Min, DType::F32, space, element, minimum(extreme, 0)).at(space.outer);
  const Expr high =
      b.reduce(Combiner::Max, DType::F32, space, element, maximum(extreme, 0)).at(space.outer);
  const bool isSymmetric = mapping == "SYMMETRIC";
  const Expr scale =
      maximum(isSymmetric ? maximum(-low, high) / (levels / 2) : (high - low) / levels, epsilon);
  const Expr zeroPoint =
      isSymmetric
          ? floatLiteral(std::trunc((range.first + range.second + 1) / 2))
          : clamp(range.first - unary(ExprKind::Round, low / scale), range.first, range.second);

  // Unless it is asked to keep them, torchao drops each axis that is one block of many elements.
  Shape shape;
  for (auto [count, size] : llvm::zip(space.shape, space.innerShape)) {
    if (count != 1 || size == 1 || args.flag(9)) shape.push_back(count);
  }
  return {b.reshape(b.full(args.resultType(0), space.shape, scale), shape),
          b.reshape(b.full(args.resultType(1), space.shape, zeroPoint), shape)};
}

/// A number, or a tensor of one element.
Expr tensorParameter(const Arguments& args, unsigned i) {
  const Item given = args.item(i);
  return given.broadcastAt(Indices(given.shape().size(), 0), ScalarType::Float);
}

Results quantizePerTensor(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const std::pair<double, double> range = integerRange(args, 3, args.resultType());
  // PyTorch multiplies by the reciprocal, which for a number it takes in double precision.
  const Expr reciprocal =
      args.isTensor(1) ? 1 / tensorParameter(args, 1) : floatLiteral(1 / args.real(1));
  return {b.map(args.resultType(), x.shape(), [&](const Indices& at) {
    const Expr level = unary(ExprKind::Round, toFloat(x.at(at)) * reciprocal);
    return clamp(level + tensorParameter(args, 2), range.first, range.second);
  })};
}

/// PT2E's dynamic quantisation: one scale and zero point, from the extremes of the whole tensor.
Lowering chooseForTensor(bool isSymmetric) {
  return [=](Builder& b, const Arguments& args) -> Results {
    const Value x = args.tensor(0);
    const std::pair<double, double> range = integerRange(args, 1, args.type(4));
    const double levels = range.second - range.first;
    const Space space({}, x.shape());
    const auto extreme = [&](Combiner combiner) {
      return b.reduce(combiner, DType::F32, space, toFloat(x.at(space.inner))).at({});
    };
    const Expr low = minimum(extreme(Combiner::Min), 0);
    const Expr high = maximum(extreme(Combiner::Max), 0);
    const Expr scale = maximum(
        isSymmetric ? maximum(-low, high) / (levels / 2) : (high - low) / levels, args.real(3));
    const Expr zeroPoint = isSymmetric ? floatLiteral(args.type(4) == DType::U8 ? 128 : 0)
                                       : clamp(range.first - unary(ExprKind::Round, low / scale),
                                               range.first, range.second);
    return {b.full(args.resultType(0), {1}, scale), b.full(args.resultType(1), {1}, zeroPoint)};
  };
}

Results quantizePerChannel(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  refuseUnless(x.rank() > 0, "it needs channels");
  const Blocks blocks(x.shape(), replaced(x.shape(), args.axis(3, x.rank()), 1));
  const std::pair<double, double> range = integerRange(args, 4, args.resultType());
  return {b.map(args.resultType(), x.shape(), [&](const Indices& at) {
    const Expr scaled = toFloat(x.at(at)) * (1 / blocks.parameter(b, args.tensor(1), at));
    return clamp(unary(ExprKind::Round, scaled) + blocks.parameter(b, args.tensor(2), at),
                 range.first, range.second);
  })};
}

/// Quantises and dequantises, and tells what was not clipped. Arguments 1 and 2 are the scale and
/// the zero point, which `parameter` reads, and the last two are the least and greatest integers.
Results fakeQuantize(Builder& b, const Arguments& args, const Expr& isEnabled,
                     llvm::function_ref<Expr(unsigned, const Indices&)> parameter) {
  const Value x = args.tensor(0);
  const double least = args.real(args.count() - 2);
  const double greatest = args.real(args.count() - 1);
  const auto levelAt = [&](const Indices& at) {
    const Expr scaled = toFloat(x.at(at)) * (1 / parameter(1, at));
    // Only a zero point that is learned may have a fraction.
    return args.item(2).type() == ScalarType::Float
               ? unary(ExprKind::Round, scaled + parameter(2, at))
               : unary(ExprKind::Round, scaled) + parameter(2, at);
  };
  const Value rounded = b.map(x.dtype, x.shape(), [&](const Indices& at) {
    const Expr level = clamp(levelAt(at), least, greatest);
    return where(isEnabled, (level - parameter(2, at)) * parameter(1, at), x.at(at));
  });
  return {rounded, b.map(DType::Bool, x.shape(), [&](const Indices& at) {
            return ~isEnabled | ((levelAt(at) >= least) & (levelAt(at) <= greatest));
          })};
}

Results fakeQuantizePerTensor(Builder& b, const Arguments& args) {
  return fakeQuantize(b, args, args.isTensor(3) ? tensorParameter(args, 3) >= 1 : boolLiteral(true),
                      [&](unsigned i, const Indices&) { return tensorParameter(args, i); });
}

Results fakeQuantizePerChannel(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  refuseUnless(x.rank() > 0, "it needs channels");
  const Blocks blocks(x.shape(), replaced(x.shape(), args.axis(3, x.rank()), 1));
  return fakeQuantize(b, args, boolLiteral(true), [&](unsigned i, const Indices& at) {
    return blocks.parameter(b, args.tensor(i), at);
  });
}

Results dequantizePerTensor(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  return {b.map(args.resultType(), x.shape(), [&](const Indices& at) {
    return (toFloat(x.at(at)) - tensorParameter(args, 2)) * tensorParameter(args, 1);
  })};
}

Results dequantizePerChannel(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  refuseUnless(x.rank() > 0, "it needs channels");
  return {dequantize(b, args.resultType(), x, args.tensor(1), args.optionalTensor(2),
                     replaced(x.shape(), args.axis(3, x.rank()), 1))};
}

/// The rows of a constant of bytes, read as signed integers of `bits` bits.
Value unpacked(Builder& b, const Value& bytes, int64_t bits) {
  const Tensor& data = bytes.node->data;
  refuseUnless(bits >= 3 && bits <= 8, "the integers must have 3 to 8 bits, not ", bits);
  refuseUnless(
      data && data.dtype() == DType::U8 && bytes.rank() > 0 && data.shape().back() % bits == 0,
      "the integers must be a constant of uint8, with a multiple of 8 in each row");
  std::vector<int64_t> shape = data.shape().vec();
  shape.back() = shape.back() / bits * 8;
  return b.constant(
      {narrowInteger(bits), shape, data.bytes().data(), std::make_shared<Tensor>(data)});
}

/// `unit` times an element of each factor. Each divides a row into as many groups as it has.
Expr productOfGroups(Builder& b, ArrayRef<Value> factors, double unit, const Shape& shape,
                     const Indices& at) {
  Expr product = floatLiteral(unit);
  const unsigned last = shape.size() - 1;
  for (const Value& factor : factors) {
    const int64_t groups = factor.extent(last).constant().value_or(0);
    refuseUnless(groups > 0 && shape[last].max() >= groups && mod(shape[last], groups) == 0,
                 "the groups do not divide a row");
    b.requireShape(factor, replaced(shape, last, groups));
    const IntExpr group = floorDiv(at[last], shape[last].max() / groups);
    product = toFloat(factor.at(replaced(at, last, group))) * product;
  }
  return product;
}

/// The operator that python/vkc/_gguf/packed.py defines.
Results dequantizeBlocks(Builder& b, const Arguments& args) {
  const Value integers = unpacked(b, args.tensor(0), args.integer(1));
  const std::vector<double> curve = args.reals(2);
  const std::vector<Value> offsets = args.tensors(5);
  const Shape& shape = integers.shape();
  refuseUnless(curve.size() <= 8, "the curve has over 8 coefficients");
  return {b.map(args.resultType(), shape, [&](const Indices& at) {
    Expr level = toFloat(integers.at(at));
    if (!curve.empty()) {
      Expr sum = floatLiteral(curve.back());
      for (const double coefficient : llvm::reverse(ArrayRef(curve).drop_back())) {
        sum = sum * level + floatLiteral(coefficient);
      }
      level = unary(ExprKind::Round, sum);
    }
    const Expr scaled = (level - floatLiteral(args.real(3))) *
                        productOfGroups(b, args.tensors(4), args.real(6), shape, at);
    return offsets.empty() ? scaled : scaled + productOfGroups(b, offsets, args.real(6), shape, at);
  })};
}

}  // namespace

Value dequantize(Builder& b, DType dtype, const Value& values, const Value& scales,
                 const Value& zeroPoints, const Shape& blockSize) {
  const Blocks blocks(values.shape(), blockSize);
  const Value integers = narrowed(b, values);
  return b.map(dtype, values.shape(), [&](const Indices& at) {
    Expr level = toFloat(integers.at(at));
    if (!isAbsentOrZero(zeroPoints)) level = level - blocks.parameter(b, zeroPoints, at);
    return level * blocks.parameter(b, scales, at);
  });
}

void addQuantized(OperatorTable& table) {
  table.add({"quantized_decomposed.quantize_per_tensor",
             "quantized_decomposed.quantize_per_tensor.tensor"},
            quantizePerTensor);
  table.add({"quantized_decomposed.quantize_per_channel"}, quantizePerChannel);
  table.add({"quantized_decomposed.choose_qparams.tensor"},
            inFullPrecision(chooseForTensor(false)));
  table.add({"quantized_decomposed.choose_qparams_symmetric.tensor"},
            inFullPrecision(chooseForTensor(true)));
  table.add({"aten.fake_quantize_per_tensor_affine_cachemask",
             "aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams"},
            fakeQuantizePerTensor);
  table.add({"aten.fake_quantize_per_channel_affine_cachemask"}, fakeQuantizePerChannel);
  table.add({"quantized_decomposed.dequantize_per_tensor",
             "quantized_decomposed.dequantize_per_tensor.tensor"},
            dequantizePerTensor);
  table.add({"quantized_decomposed.dequantize_per_channel"}, dequantizePerChannel);
  table.add({"torchao.dequantize_affine"}, dequantizeAffine);
  table.add({"vkc.dequantize_blocks"}, dequantizeBlocks);
  table.add({"torchao.quantize_affine"}, quantizeAffine);
  table.add({"torchao.choose_qparams_affine"}, chooseParameters, "Symmetric or asymmetric.");
}

}  // namespace vkc::lowering
