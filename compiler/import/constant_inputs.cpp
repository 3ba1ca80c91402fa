#include "compiler/import/constant_inputs.h"

#include "compiler/import/refusal.h"
#include "compiler/ir/evaluator/evaluate.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {
namespace {

using lowering::refuseUnless;

/// Replaces each symbol that `input` gives or has as a size by the constant's size.
void fixSymbols(aten::Method& method, unsigned input, const Shape& declared, const Shape& sizes) {
  std::vector<IntExpr> replacements;
  std::vector<Symbol> kept;
  for (const Symbol& symbol : method.symbols) {
    const auto size = llvm::find(declared, IntExpr::symbol(replacements.size(), symbol.range));
    if (symbol.input != input && size == declared.end()) {
      replacements.push_back(IntExpr::symbol(kept.size(), symbol.range));
      kept.push_back(symbol);
      if (symbol.input > input) --kept.back().input;
      continue;
    }
    const int64_t value = size != declared.end()
                              ? sizes[size - declared.begin()].offset()
                              : (sizes[symbol.position].offset() - symbol.offset) / symbol.scale;
    refuseUnless(value >= symbol.range.min && value <= symbol.range.max, "--constant ",
                 method.inputs[input].name, " makes ", symbol.name, " ", value,
                 ", which is outside its bounds [", symbol.range.min, ", ", symbol.range.max, "]");
    replacements.emplace_back(value);
  }
  method.symbols = std::move(kept);
  for (aten::Value& value : method.values) {
    if (!value.shape) continue;
    for (IntExpr& extent : *value.shape) {
      extent =
          extent.substitute([&](const Atom& atom) { return std::optional(replacements[atom.id]); });
    }
  }
}

void fixInput(aten::Method& method, unsigned input, const Tensor& given) {
  const aten::Port port = method.inputs[input];
  aten::Value& value = method.values[port.value];
  refuseUnless(value.dtype && value.shape && !value.isComplex && value.unsupportedType.empty(),
               "--constant cannot fix the input '", port.name, "', whose type is not supported");
  const Shape sizes(given.shape().begin(), given.shape().end());
  const Shape declared = *value.shape;
  if (sizes.size() == declared.size()) fixSymbols(method, input, declared, sizes);
  refuseUnless(sizes == *value.shape, "--constant ", port.name, " has the shape ", sizes,
               ", but that input has ", declared);
  value.constant = constantOfType(port.name, given, *value.dtype);
  method.inputs.erase(method.inputs.begin() + input);
}

}  // namespace

Tensor constantOfType(llvm::StringRef name, const Tensor& given, DType dtype) {
  const bool isFloat = scalarTypeOf(dtype) == ScalarType::Float;
  refuseUnless(isFloat || scalarTypeOf(given.dtype()) == scalarTypeOf(dtype), "--constant ", name,
               " is ", nameOf(given.dtype()), ", but that input is ", nameOf(dtype));
  Tensor converted = withType(given, dtype);
  for (int64_t i = 0; !isFloat && i < given.elementCount(); ++i) {
    refuseUnless(converted.getInteger(i) == given.getInteger(i), "--constant ", name, " holds ",
                 given.getInteger(i), ", which does not fit in ", nameOf(dtype));
  }
  return converted;
}

void requireConstantsNameInputs(const ImportOptions& options, ArrayRef<std::string> inputs) {
  for (const auto& [name, given] : options.constants) {
    refuseUnless(llvm::is_contained(inputs, name), "--constant ", name,
                 " names no input; the model's are ", llvm::join(inputs, ", "));
  }
}

void fixInputs(aten::Graph& graph, const ImportOptions& options) {
  std::vector<std::string> names;
  for (const aten::Method& method : graph.methods) {
    for (const aten::Port& port : method.inputs) {
      for (const std::string& name : {port.name, port.alias}) {
        if (!name.empty() && !llvm::is_contained(names, name)) names.push_back(name);
      }
    }
  }
  requireConstantsNameInputs(options, names);
  for (aten::Method& method : graph.methods) {
    for (unsigned input = method.inputs.size(); input-- > 0;) {
      auto given = options.constants.find(method.inputs[input].name);
      if (given == options.constants.end())
        given = options.constants.find(method.inputs[input].alias);
      if (given != options.constants.end()) fixInput(method, input, given->second);
    }
  }
}

}  // namespace vkc
