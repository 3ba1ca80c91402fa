// ONNX Runtime's weights of a few bits, with a scale for each block of a row. They stay integers.

#include "compiler/import/onnx/operators/quantized.h"

namespace vkc::onnx {
namespace {

int64_t bitsOf(const Operation& n) {
  const int64_t bits = n.integer("bits", 4);
  refuseUnless(bits == 2 || bits == 4 || bits == 8, "its integers have ", bits,
               " bits; vkc takes 2, 4 or 8");
  return bits;
}

int64_t blockSizeOf(const Operation& n) {
  const int64_t size = n.integer("block_size", 128);
  refuseUnless(size > 0, "its block_size must be positive");
  return size;
}

/// The unsigned codes that `packed` holds, lowest bits first, less half their range. The result has
/// the shape `rows`, and then an axis of as many codes as there are.
Value centeredCodes(const Value& packed, int64_t bits, const Shape& rows) {
  const Tensor& bytes = packed.lowered.node->data;
  refuseUnless(bytes && bytes.dtype() == DType::U8, "its packed integers must be uint8 constants");
  const int64_t count = bytes.elementCount() * 8 / bits;
  const int64_t rowCount = elementCount(rows).max();
  refuseUnless(rowCount > 0 && count % rowCount == 0, "its packed integers do not fill ", rowCount,
               " rows");
  std::vector<int64_t> shape = maxExtents(rows);
  shape.push_back(count / rowCount);
  Tensor codes(bits == 8 ? DType::I8 : DType::I4, shape);
  if (bits == 2) {
    for (int64_t i = 0; i < count; ++i)
      codes.setInteger(i, (bytes.bytes()[i / 4] >> (i % 4 * 2) & 3) - 2);
  } else {
    const uint8_t signs = bits == 8 ? 0x80 : 0x88;
    llvm::transform(bytes.bytes(), codes.mutableBytes().begin(),
                    [&](uint8_t byte) { return static_cast<uint8_t>(byte ^ signs); });
  }
  return packed.builder->constant(codes);
}

/// Rows of packed codes as floats. Zero points are packed too, or are floats, or are left out for
/// the middle of the range.
Value packedRows(const Operation& n, const Value& packed, const Shape& rows, const Value& scales,
                 const Value& zeroPoints) {
  const int64_t bits = bitsOf(n);
  const Value codes = centeredCodes(packed, bits, rows);
  Value zero;
  if (zeroPoints && zeroPoints.isFloat()) {
    zero = zeroPoints - (1 << (bits - 1));
  } else if (zeroPoints) {
    const Value all = cast(centeredCodes(zeroPoints, bits, rows), DType::I8);
    zero = slice(all, -1, 0, ceilDiv(codes.size(-1), blockSizeOf(n)));
  }
  const Shape block = joined(Shape(rows.size(), 1), IntExpr(blockSizeOf(n)));
  return dequantize(codes, scales, zero, block, scales.dtype());
}

Value matmulOfBlocks(const Operation& n) {
  refuseUnless(!n.has(4) && !n.flag("weight_prepacked"),
               "g_idx and weight_prepacked are not supported");
  const Value weight = packedRows(n, n[1], {n.integer("N")}, n[2], n.optional(3));
  return n[0].call("aten.linear", {slice(weight, 1, 0, n.integer("K")), n.optional(5)});
}

Value gatherOfBlocks(const Operation& n) {
  const Value& data = n[0];
  const unsigned axis = data.axis(n.integer("quantize_axis", 1));
  const int64_t gathered = n.integer("gather_axis", 0);
  if (data.storedType != nullptr || data.dtype() != DType::U8) {
    const Shape block = replaced(Shape(data.rank(), 1), axis, blockSizeOf(n));
    return take(dequantize(data, n[2], n.optional(3), block, n[2].dtype()), gathered, n[1]);
  }
  refuseUnless(axis + 1 == data.rank(), "bytes must be quantised along their last axis");
  return take(packedRows(n, data, removed(data.shape(), axis), n[2], n.optional(3)), gathered,
              n[1]);
}

}  // namespace

void addQuantizedBlocks(OperatorTable& table) {
  table.add("com.microsoft.MatMulNBits", matmulOfBlocks,
            "2, 4 or 8 bits. No g_idx. accuracy_level is ignored.");
  table
      .add("com.microsoft.GatherBlockQuantized", gatherOfBlocks,
           "Integers. An index out of range fails the run.")
      .storage = OperatorTable::Reads;
}

}  // namespace vkc::onnx
