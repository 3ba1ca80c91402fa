#include "compiler/import/executorch/dynamic_inputs.h"

#include "llvm/ADT/StringExtras.h"

namespace vkc {

Expected<DynamicDimension> DynamicDimension::parse(llvm::StringRef text) {
  const auto [place, name] = text.split('=');
  const auto [qualified, axis] = place.rsplit(':');
  const size_t dot = qualified.rfind('.');
  const bool hasMethod = dot != llvm::StringRef::npos;
  llvm::StringRef input = qualified.drop_front(hasMethod ? dot + 1 : 0);
  input.consume_front("input");
  DynamicDimension parsed{text.str(), qualified.take_front(hasMethod ? dot : 0).str(), name.str()};
  if (input.getAsInteger(10, parsed.input) || axis.getAsInteger(10, parsed.axis) ||
      text.take_back() == "=") {
    return fail("--dynamic takes INPUT:DIM[=NAME], such as 0:1=length or input0:1, not '", text,
                "'; an ExecuTorch file numbers its inputs and has no names for them");
  }
  return parsed;
}

namespace executorch {
namespace {

IntExpr symbolFor(aten::Method& method, const Symbol& wanted) {
  const auto known = llvm::find_if(
      method.symbols, [&](const Symbol& symbol) { return symbol.name == wanted.name; });
  const unsigned id = known - method.symbols.begin();
  if (known == method.symbols.end()) method.symbols.push_back(wanted);
  refuseUnless(method.symbols[id].range.max == wanted.range.max, "--dynamic calls two sizes '",
               wanted.name, "', but their bounds are ", method.symbols[id].range.max, " and ",
               wanted.range.max, "; give one name only to sizes that are always equal");
  return IntExpr::symbol(id, wanted.range);
}

}  // namespace

ValueId DynamicInputs::add(MethodBuilder& b, DType dtype, const Sizes& bounds, Kind kind) {
  aten::Method& method = b.method();
  const unsigned input = method.inputs.size();
  const std::string name = concat("input", input);
  const auto rank = static_cast<int>(bounds.size());
  Shape shape(bounds.begin(), bounds.end());
  candidates_ += concat("\n  ", method.name, ".", name, " ", shape,
                        kind == Static ? ", exported with a static shape" : "");

  for (size_t i = 0; i < options_.dynamic.size() && kind != Static; ++i) {
    const DynamicDimension& flag = options_.dynamic[i];
    if (flag.input != input || (!flag.method.empty() && flag.method != method.name) ||
        flag.axis < -rank || flag.axis >= rank) {
      continue;
    }
    const unsigned axis = flag.axis < 0 ? flag.axis + rank : flag.axis;
    refuseUnless(shape[axis].isConstant(), "--dynamic names dimension ", axis, " of ", name,
                 " twice");
    refuseUnless(bounds[axis] > 1, "--dynamic ", flag.text, ": that size is at most ", bounds[axis],
                 ", so it cannot vary; the bounds of ", name, " are ", shape);
    const std::string symbol = flag.name.empty() ? concat(name, "_dim", axis) : flag.name;
    shape[axis] = symbolFor(method, {symbol, {1, bounds[axis]}, input, false, axis});
    used_[i] = true;
  }
  if (kind == Bounded && isStatic(shape)) {
    options_.note(concat(name, " of '", method.name, "' was exported with a dynamic shape, but is ",
                         "compiled at its bounds, ", shape,
                         "; say which sizes vary with --dynamic ", input, ":DIM"));
  }
  const ValueId id = b.addTensor(dtype, bounds, false);
  b[id].name = name;
  b[id].shape = shape;
  method.inputs.push_back({name, id});
  return id;
}

void DynamicInputs::requireAllUsed() const {
  for (const auto& [flag, isUsed] : llvm::zip(options_.dynamic, used_)) {
    refuseUnless(isUsed, "--dynamic ", flag.text,
                 " names no dimension that can vary. The inputs are:", candidates_);
  }
}

}  // namespace executorch
}  // namespace vkc
