#include "compiler/import/aten_graph.h"
#include "compiler/support/error.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"
#include "tools/vkc/inspect/views.h"

namespace vkc::inspect {
namespace {

std::vector<std::string> formatShape(ArrayRef<IntExpr> shape, ArrayRef<Symbol> symbols) {
  std::vector<std::string> extents;
  for (const IntExpr& extent : shape) {
    const Atom* atom = extent.asAtom();
    const bool isSymbol = atom && atom->kind == Atom::Symbol && atom->id < symbols.size();
    extents.push_back(isSymbol ? symbols[atom->id].name : concat(extent));
  }
  return extents;
}

std::vector<ModelSummary::Tensor> summarizePorts(const aten::Method& method,
                                                 ArrayRef<aten::Port> ports) {
  std::vector<ModelSummary::Tensor> tensors;
  for (const aten::Port& port : ports) {
    const aten::Value& value = method.values[port.value];
    std::string type = value.dtype ? nameOf(*value.dtype).str() : "number";
    if (!value.unsupportedType.empty()) type = value.unsupportedType;
    std::vector<std::string> extents = formatShape(value.shape.value_or(Shape()), method.symbols);
    if (value.dtype && !value.shape) extents = {"..."};
    tensors.push_back({port.name, type, extents});
  }
  return tensors;
}

}  // namespace

std::string ModelSummary::Tensor::text() const {
  return concat(name, ": ", type, "[", llvm::join(shape, ", "), "]");
}

ModelSummary summarize(const aten::Graph& graph) {
  ModelSummary summary;
  llvm::DenseSet<const uint8_t*> counted;
  for (const aten::Method& method : graph.methods) {
    ModelSummary::Method& out = summary.methods.emplace_back();
    out.name = method.name;
    for (const Symbol& symbol : method.symbols)
      out.symbols.push_back({symbol.name, symbol.range.min, symbol.range.max});
    out.inputs = summarizePorts(method, method.inputs);
    out.outputs = summarizePorts(method, method.outputs);
    out.nodes = method.calls.size();
    for (const aten::Call& call : method.calls) ++out.operators[call.origin.op];
    for (const aten::Value& value : method.values) {
      if (value.constant && counted.insert(value.constant.bytes().data()).second) {
        summary.weightBytes += value.constant.bytes().size();
      }
    }
  }
  for (const State& state : graph.states) {
    summary.states.push_back({state.name, nameOf(state.dtype).str(), formatShape(state.shape, {})});
  }
  return summary;
}

}  // namespace vkc::inspect
