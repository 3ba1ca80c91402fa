#include "tests/worst_driver/faults.h"

#include <GLSL.std.450.h>

#include <utility>

namespace vkc::worst {
namespace {

/// The bits of some values of a floating type.
struct Format {
  uint32_t leastNormal;
  uint32_t greatest;
  /// About 12,345: large enough to win a softmax or a max pool.
  uint32_t garbage;
};
constexpr Format kHalf = {0x0400, 0x7bff, 0x7207};
constexpr Format kFloat = {0x00800000, 0x7f7fffff, 0x4640e6b6};
/// A half's limits, as floats.
constexpr Format kHalfAsFloat = {0x38800000, 0x477fe000};

bool isOneOf(spv::Op op, std::initializer_list<spv::Op> ops) {
  return std::set<spv::Op>(ops).count(op) != 0;
}

bool compares(spv::Op op) { return op >= spv::OpFOrdEqual && op <= spv::OpFUnordGreaterThanEqual; }

bool addsOrMultiplies(spv::Op op) {
  return isOneOf(op, {spv::OpFAdd, spv::OpFSub, spv::OpFMul, spv::OpVectorTimesScalar});
}

/// The index of its first operand that is a value, or -1 if it does no floating arithmetic.
int firstValue(spv::Op op) {
  if (op == spv::OpExtInst ||
      (op >= spv::OpGroupNonUniformIAdd && op <= spv::OpGroupNonUniformFMax))
    return 2;
  const bool other = isOneOf(op, {spv::OpFDiv, spv::OpFRem, spv::OpFMod, spv::OpDot, spv::OpIsInf,
                                  spv::OpConvertFToS, spv::OpConvertFToU});
  return compares(op) || addsOrMultiplies(op) || other ? 0 : -1;
}

class Injector {
 public:
  Injector(Editor& editor, const Faults& faults) : editor_(editor), faults_(faults) {}

  bool replace(Instruction in) {
    if (in.op == spv::OpLabel) operandsOfBlock_.clear();
    if (in.op == spv::OpImageWrite) {
      const Instruction& image = editor_.definition(editor_.typeOf(in.operands[0]));
      if (image.operands[6] == spv::ImageFormatRgba16f) in.operands[2] = narrowed(in.operands[2]);
      editor_.add(in);
      return true;
    }
    const bool converts = in.op == spv::OpFConvert && editor_.floatBits(in.result);
    if (!converts && firstValue(in.op) < 0) return false;
    // Cooperative matrices are left alone, as no instruction selects among their elements.
    if (addsOrMultiplies(in.op) && !editor_.floatBits(in.result)) return false;
    const Id value = converts ? converted(in) : computed(in);
    editor_.add({spv::OpCopyObject, in.type, in.result, {value}});
    return true;
  }

 private:
  bool isCall(const Instruction& in, GLSLstd450 function) const {
    return in.op == spv::OpExtInst && in.operands[0] == editor_.glsl() &&
           in.operands[1] == function;
  }
  const Format& formatOf(Id x) const { return editor_.floatBits(x) == 16 ? kHalf : kFloat; }

  // Each of these has the type of `x`, and a constant is given by its bits.
  Id constantLike(Id x, uint32_t bits) { return editor_.constant(editor_.typeOf(x), bits); }
  Id apply(spv::Op op, Id x, uint32_t bits) {
    return editor_.add(op, editor_.typeOf(x), {x, constantLike(x, bits)});
  }
  Id call(GLSLstd450 function, Id x) {
    return editor_.add(spv::OpExtInst, editor_.typeOf(x), {editor_.glsl(), function, x});
  }
  Id select(Id condition, Id chosen, Id x) {
    return editor_.add(spv::OpSelect, editor_.typeOf(x), {condition, chosen, x});
  }
  Id fromBits(Id bits, Id x) { return editor_.add(spv::OpBitcast, editor_.typeOf(x), {bits}); }
  Id exact(Id result) {
    editor_.forbidContraction(result);
    return result;
  }

  Id bitsOf(Id x) {
    const Id word = editor_.declare(spv::OpTypeInt, 0, {32, 0});
    return editor_.add(spv::OpBitcast, editor_.typeLike(x, word), {x});
  }
  Id compare(spv::Op op, Id x, uint32_t bits) {
    const Id type = editor_.typeLike(x, editor_.declare(spv::OpTypeBool, 0, {}));
    return editor_.add(op, type, {x, constantLike(x, bits)});
  }
  Id isBelow(Id x, uint32_t bits) {
    return compare(spv::OpFOrdLessThan, call(GLSLstd450FAbs, x), bits);
  }
  Id isAbove(Id x, uint32_t bits) {
    return compare(spv::OpFOrdGreaterThan, call(GLSLstd450FAbs, x), bits);
  }

  Id flushed(Id x, const Format& format) {
    if (!faults_.subnormals) return x;
    if (editor_.floatBits(x) == 16) {
      return select(isBelow(x, format.leastNormal), exact(apply(spv::OpFMul, x, 0)), x);
    }
    // By the bits, so that the real driver cannot combine this with the arithmetic around it.
    constexpr uint32_t kSign = 0x80000000;
    const Id bits = bitsOf(x);
    const Id magnitude = apply(spv::OpBitwiseAnd, bits, ~kSign);
    const Id isSubnormal = compare(spv::OpULessThan, magnitude, format.leastNormal);
    return fromBits(select(isSubnormal, apply(spv::OpBitwiseAnd, bits, kSign), bits), x);
  }

  Id saturated(Id x, const Format& format) {
    const Id limit = apply(spv::OpFMul, call(GLSLstd450FSign, x), format.greatest);
    return select(isAbove(x, format.greatest), limit, x);
  }

  /// A float with the value that `x` will have as a half, so that the real rounding is exact.
  Id narrowed(Id x) {
    x = flushed(x, kHalfAsFloat);
    if (!faults_.truncation) return x;
    constexpr uint32_t kTwoToThe24 = 0x4b800000;
    constexpr uint32_t kTwoToTheMinus24 = 0x33800000;
    constexpr uint32_t kBitsOfAHalf = 0xffffe000;
    const Id normal = fromBits(apply(spv::OpBitwiseAnd, bitsOf(x), kBitsOfAHalf), x);
    const Id steps = call(GLSLstd450Trunc, apply(spv::OpFMul, x, kTwoToThe24));
    const Id subnormal = apply(spv::OpFMul, steps, kTwoToTheMinus24);
    const Id cut = select(isBelow(x, kHalfAsFloat.leastNormal), subnormal, normal);
    return select(isBelow(x, kFloat.greatest), saturated(cut, kHalfAsFloat), x);
  }

  /// Up or down, by the parity of the bits of `operand`.
  Id offBy(uint32_t ulps, Id x, Id operand) {
    if (!faults_.reciprocals || editor_.floatBits(x) != 32) return x;
    const Id bits = bitsOf(x);
    const Id ones = editor_.add(spv::OpBitCount, editor_.typeOf(bits), {bitsOf(operand)});
    const Id isEven = compare(spv::OpIEqual, apply(spv::OpBitwiseAnd, ones, 1), 0);
    const Id moved = select(isEven, apply(spv::OpIAdd, bits, ulps), apply(spv::OpISub, bits, ulps));
    const Id unlessHuge = select(isBelow(x, kFloat.greatest - ulps), fromBits(moved, x), x);
    return select(isBelow(x, kFloat.leastNormal), x, unlessHuge);
  }

  bool keepsInfinity(const Instruction& in) const {
    return addsOrMultiplies(in.op) || compares(in.op) || isCall(in, GLSLstd450FAbs) ||
           isCall(in, GLSLstd450Fma) || isCall(in, GLSLstd450PackHalf2x16);
  }

  /// What an instruction reads in place of `x`.
  Id operand(const Instruction& in, Id x) {
    // The next reader flushes a sum instead, which keeps the loops of matrix products small.
    if (!editor_.floatBits(x) || in.op == spv::OpFAdd || in.op == spv::OpFSub) return x;
    const bool misreadsInfinity = faults_.infinities && !keepsInfinity(in);
    Id& read = operandsOfBlock_[{x, misreadsInfinity}];
    if (read) return read;
    const Format& format = formatOf(x);
    read = flushed(x, format);
    if (misreadsInfinity) {
      read = select(isAbove(x, format.greatest), constantLike(x, format.garbage), read);
    }
    return read;
  }

  Id converted(const Instruction& in) {
    const Id x = in.operands[0];
    return editor_.add(in.op, in.type,
                       {editor_.floatBits(x) == 32 ? narrowed(x) : flushed(x, kHalf)});
  }

  Id computed(Instruction in) {
    Words& operands = in.operands;
    if (faults_.unfused && isCall(in, GLSLstd450Fma)) {
      const Id product = computed({spv::OpFMul, in.type, 0, {operands[2], operands[3]}});
      return computed({spv::OpFAdd, in.type, 0, {product, operands[4]}});
    }
    for (size_t i = firstValue(in.op); i < operands.size(); ++i) {
      operands[i] = operand(in, operands[i]);
    }
    if (isCall(in, GLSLstd450PackHalf2x16)) operands[2] = narrowed(operands[2]);

    Id x = editor_.add(in.op, in.type, operands);
    if ((faults_.unfused && addsOrMultiplies(in.op)) || editor_.forbidsContraction(in.result))
      exact(x);
    if (editor_.floatBits(x) == 16) x = flushed(x, kHalf);
    if (isCall(in, GLSLstd450UnpackHalf2x16)) return flushed(x, kHalfAsFloat);
    if (in.op == spv::OpFDiv || isCall(in, GLSLstd450Sqrt)) x = offBy(2, x, operands.back());
    if (isCall(in, GLSLstd450InverseSqrt)) x = offBy(1, x, operands.back());

    bool mayOverflow = in.op == spv::OpFDiv;
    for (const GLSLstd450 function : {GLSLstd450Exp, GLSLstd450Exp2, GLSLstd450Log, GLSLstd450Log2,
                                      GLSLstd450Pow, GLSLstd450InverseSqrt, GLSLstd450Ldexp}) {
      mayOverflow |= isCall(in, function);
    }
    return faults_.infinities && mayOverflow ? saturated(x, formatOf(x)) : x;
  }

  Editor& editor_;
  Faults faults_;
  std::map<std::pair<Id, bool>, Id> operandsOfBlock_;
};

}  // namespace

Words withFaults(const Words& module, const Faults& faults) {
  Editor editor(module);
  Injector injector(editor, faults);
  return editor.rewrite([&](const Instruction& each) { return injector.replace(each); });
}

}  // namespace vkc::worst
