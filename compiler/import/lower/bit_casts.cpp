// `view(dtype)`: the same bytes as elements of another type.

#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

Expr shiftLeft(const Expr& x, const Term& count) { return binary(ExprKind::ShiftLeft, x, count); }
Expr shiftRight(const Expr& x, const Term& count) { return binary(ExprKind::ShiftRight, x, count); }
Expr floatBits(const Expr& x) { return unary(ExprKind::FloatToBits, x); }
Expr floatFrom(const Expr& bits) { return unary(ExprKind::BitsToFloat, bits); }

/// How much greater a float's exponent field is than a half's, in place.
constexpr double kExponentGap = (127 - 15) << 23;

Expr halfBits(const Expr& value) {
  const Expr rounded = unary(ExprKind::RoundToF16, value);
  const Expr size = floatBits(rounded) & kMaxInt;
  const Expr normal = minimum(shiftRight(size - kExponentGap, 13), 0x7c00);
  const Expr finite = where(abs(rounded) < 0x1p-14, toInt(abs(rounded) * 0x1p24), normal);
  return where(isNan(value), 0x7e00, finite) | (shiftRight(floatBits(value), 16) & 0x8000);
}

Expr halfFrom(const Expr& bits) {
  const Expr size = bits & 0x7fff;
  const Expr normal = shiftLeft(size, 13) + where(size < 0x7c00, intLiteral(1), 2) * kExponentGap;
  const Expr magnitude = where(size < 0x400, floatBits(toFloat(size) * 0x1p-24), normal);
  return floatFrom(magnitude | shiftLeft(bits & 0x8000, 16));
}

/// An Int whose low bits are those of the element.
Expr bitsOf(const Expr& element, DType dtype) {
  if (dtype == DType::F16) return halfBits(element);
  if (dtype == DType::BF16) return shiftRight(floatBits(castTo(element, dtype)), 16);
  return dtype == DType::F32 ? floatBits(element) : toInt(element);
}

Expr elementFrom(const Expr& bits, DType dtype) {
  if (dtype == DType::F16) return halfFrom(bits);
  if (dtype == DType::BF16) return floatFrom(shiftLeft(bits, 16));
  if (dtype == DType::Bool) return bits & 0xff;
  return dtype == DType::F32 ? floatFrom(bits) : wrapTo(bits, dtype);
}

Results viewAs(Builder& b, const Arguments& args) {
  const Value x = args.tensor(0);
  const DType dtype = args.resultType();
  if (dtype == x.dtype) return {x};
  refuseUnless(dtype != DType::F64 && x.dtype != DType::F64,
               "the element type float64 is not supported here, since it is computed in 32 bits");
  const int64_t from = bitWidth(x.dtype);
  const int64_t to = bitWidth(dtype);
  refuseUnless(from == to || x.rank() > 0, "a scalar cannot change its size");
  Shape shape = x.shape();
  if (from != to) {
    b.requireEqual(mod(shape.back() * from, to), 0, "the bits that are left of a row and 0");
    shape.back() = floorDiv(shape.back() * from, to);
  }

  // Bytes are in little-endian order.
  const DType word = std::max(from, to) == 64 ? DType::I64 : DType::I32;
  const Value bits = b.map(word, shape, [&](const Indices& at) {
    if (from == to) return bitsOf(x.at(at), x.dtype);
    const auto elementAt = [&](const IntExpr& last) {
      return bitsOf(x.at(replaced(at, x.rank() - 1, last)), x.dtype);
    };
    if (from > to) {
      return shiftRight(elementAt(floorDiv(at.back(), from / to)),
                        indexValue(mod(at.back(), from / to) * to));
    }
    Expr whole = intLiteral(0);
    for (int64_t part = 0; part < to / from; ++part) {
      const Expr field = elementAt(at.back() * (to / from) + part) & indexValue((1LL << from) - 1);
      whole = whole | shiftLeft(field, indexValue(part * from));
    }
    return whole;
  });
  return {b.map(dtype, shape, [&](const Indices& at) { return elementFrom(bits.at(at), dtype); })};
}

}  // namespace

void addBitCasts(OperatorTable& table) { table.add({"aten.view.dtype"}, viewAs, "Not float64."); }

}  // namespace vkc::lowering
