// The kernels of ExecuTorch's portable library that vkc.export would have PyTorch decompose.

#include "compiler/import/executorch/translate.h"

namespace vkc::executorch {
namespace {

Argument computeNumber(Translation& call, llvm::StringRef op, Arguments arguments) {
  const ValueId result = call.b.addNumber();
  call.b.emit(op, std::move(arguments), {result});
  return use(result);
}

void gatedLinearUnit(Translation& call) {
  const auto compute = [&](llvm::StringRef op, Arguments arguments) {
    return call.b.compute(op, std::move(arguments), call.resultType());
  };
  const Argument length = computeNumber(call, "aten.sym_size.int", call.range(0, 1));
  const Argument half = computeNumber(call, "sym.floordiv", {length, integer(2)});
  const Argument values = compute("aten.slice.Tensor", {call[0], call[1], {}, half});
  const Argument gates = compute("aten.slice.Tensor", {call[0], call[1], half});
  call.finish("aten.mul.Tensor", {values, compute("aten.sigmoid.default", {gates})});
}

void narrow(Translation& call) {
  const Argument rest = call.b.compute("aten.slice.Tensor", call.range(0, 2), call.resultType());
  call.finish("aten.slice.Tensor", {rest, call[1], {}, call[3]});
}

void subtractFromNumber(Translation& call) {
  const Argument scaled = call.b.compute("aten.mul.Scalar", {call[0], call[2]}, call.resultType());
  const Argument negated = call.b.compute("aten.neg.default", {scaled}, call.resultType());
  call.finish("aten.add.Scalar", {negated, call[1]});
}

void split(Translation& call) {
  Argument start = integer(0);
  for (const ValueId piece : call.results) {
    const Argument end = computeNumber(call, "sym.add", {start, call[1]});
    call.b.emit("aten.slice.Tensor", {call[0], call[2], start, end}, {piece});
    start = end;
  }
}

void unbind(Translation& call) {
  int64_t position = 0;
  for (const ValueId piece : call.results) {
    call.b.emit("aten.select.int", {call[0], call[1], integer(position++)}, {piece});
  }
}

void stack(Translation& call) {
  Argument parts = call[0];
  for (Argument& part : parts.items) {
    expect(part.kind == Argument::Value, "a stack has a part that is no tensor");
    const Argument cast = use(call.b.cast(part.integer, call.resultType()));
    part = call.b.compute("aten.unsqueeze.default", {cast, call[1]}, call.resultType());
  }
  call.finish("aten.cat.default", {parts, call[1]});
}

}  // namespace

void addPortableRules(Rules& rules) {
  rules["aten.glu.default"] = gatedLinearUnit;
  rules["aten.narrow_copy.default"] = narrow;
  rules["aten.rsub.Scalar"] = subtractFromNumber;
  rules["aten.split_copy.Tensor"] = split;
  rules["aten.unbind_copy.int"] = unbind;
  rules["aten.stack.default"] = stack;
}

}  // namespace vkc::executorch
