// Codes of a few bits, packed into bytes.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

/// `count` codes below `radix` make a number of `bits`, and those follow one another from bit 0.
struct Group {
  explicit Group(const Operation& n)
      : radix(n.has("bits") ? int64_t{1} << std::clamp<int64_t>(n.integer("bits"), 0, 9)
                            : n.integer("radix")),
        count(n.has("bits") ? 1 : n.integer("group_size")) {
    refuseUnless(radix >= 2 && radix <= 256 && count >= 1,
                 "its radix or its group size is out of range");
    int64_t limit = 1;
    for (int64_t i = 0; i < count; ++i, limit *= radix) {
      refuseUnless(limit <= INT64_MAX / radix, "a group needs more than 63 bits");
    }
    while ((limit - 1) >> bits != 0) ++bits;
  }

  int64_t radix, count, bits = 0;
};

Value powersOf(GraphBuilder& b, int64_t radix, int64_t count) {
  Shape powers = {1};
  while (std::ssize(powers) < count) powers.emplace_back(powers.back().offset() * radix);
  return b.vectorOf(powers);
}

/// Each number of the last axis as `count` digits, the lowest first.
Value toDigits(const Value& numbers, int64_t radix, int64_t count) {
  const Value digits = (unsqueeze(numbers, -1) / powersOf(*numbers.builder, radix, count))
                           .call("aten.remainder.Scalar", {radix});
  return reshape(digits, replaced(numbers.shape(), numbers.rank() - 1, numbers.size(-1) * count));
}

/// The inverse, for `numbers` of them. Digits that are missing are 0.
Value fromDigits(const Value& digits, int64_t radix, int64_t count, const IntExpr& numbers) {
  const Value whole = pad(digits, {0}, {numbers * count - digits.size(-1)});
  const Shape shape = joined(removed(digits.shape(), digits.rank() - 1), {numbers, count});
  return sum(reshape(whole, shape) * powersOf(*digits.builder, radix, count), {-1});
}

Value pack(const Operation& n) {
  const Group group(n);
  const int64_t axis = n.integer("axis", -1);
  const IntExpr groups = ceilDiv(n[0].size(axis), group.count);
  const Value codes = cast(moveAxis(n[0], axis, -1), DType::I64);
  const Value bits = toDigits(fromDigits(codes, group.radix, group.count, groups), 2, group.bits);
  return cast(moveAxis(fromDigits(bits, 2, 8, ceilDiv(bits.size(-1), 8)), -1, axis),
              n.type("output_type", DType::U8));
}

Value unpack(const Operation& n) {
  const Group group(n);
  const int64_t axis = n.integer("axis", -1);
  const IntExpr count = n.size(1);
  const Value bits = toDigits(cast(moveAxis(n[0], axis, -1), DType::I64), 2, 8);
  const Value codes = toDigits(fromDigits(bits, 2, group.bits, ceilDiv(count, group.count)),
                               group.radix, group.count);
  return cast(moveAxis(slice(codes, -1, 0, count), -1, axis), DType::U8);
}

}  // namespace

void addPacking(OperatorTable& table) {
  table.add("Pack", pack, "Words of 8 bits.");
  table.add("Unpack", unpack, "Words of 8 bits.");
}

}  // namespace vkc::onnx
