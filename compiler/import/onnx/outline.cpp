#include "compiler/import/onnx/outline.h"

#include "compiler/import/value.h"
#include "llvm/ADT/DenseMap.h"

namespace vkc::onnx {
namespace {

class Outliner {
 public:
  Outliner(aten::Method& method, const ImportOptions& options)
      : method_(method), options_(options) {}

  void addNodes(const GraphProto& graph) {
    for (const TensorProto& tensor : graph.initializers) {
      const aten::ValueId id = idOf(tensor.name);
      method_.values[id].constant = tensor.data;
    }
    for (const NodeProto& node : graph.nodes) {
      aten::Call call{{node.name.str(), qualifiedName(node)}};
      for (const StringRef name : node.inputs) {
        if (!name.empty()) call.arguments.push_back({aten::Argument::Value, idOf(name)});
      }
      for (const StringRef name : node.outputs) call.results.push_back(idOf(name));
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) addNodes(*attribute.graph);
        if (attribute.tensor) method_.values.push_back({.constant = attribute.tensor->data});
      }
      method_.calls.push_back(std::move(call));
    }
  }

  void addPorts(const GraphProto& graph) {
    for (const ValueInfoProto& input : graph.inputs) {
      const aten::ValueId id = idOf(input.name);
      if (method_.values[id].constant || options_.constants.count(input.name.str()) != 0) continue;
      method_.inputs.push_back(portOf(input));
    }
    for (const ValueInfoProto& output : graph.outputs) method_.outputs.push_back(portOf(output));
  }

 private:
  aten::ValueId idOf(StringRef name) {
    const auto [found, isNew] = ids_.try_emplace(name, method_.values.size());
    if (isNew) method_.values.push_back({name.str()});
    return found->second;
  }

  aten::Port portOf(const ValueInfoProto& info) {
    const aten::ValueId id = idOf(info.name);
    aten::Value& value = method_.values[id];
    const bool isSupported = info.type != nullptr && info.type->dtype && !info.type->isStorageOnly;
    value.dtype = isSupported ? *info.type->dtype : DType::F32;
    if (!isSupported)
      value.unsupportedType = info.type != nullptr ? info.type->name.str() : "other";
    if (!info.shape) return {value.name, id};
    value.shape.emplace();
    for (const Dimension& dimension : *info.shape) {
      const std::string name = dimension.name.empty() ? concat(info.name, ":", value.shape->size())
                                                      : dimension.name.str();
      value.shape->push_back(dimension.size ? IntExpr(*dimension.size) : sizeNamed(name));
    }
    return {value.name, id};
  }

  IntExpr sizeNamed(const std::string& name) {
    Range range{0, lowering::kMaxInt};
    for (const DimensionBounds& flag : options_.dimensions) {
      if (flag.name == name) range = flag.range;
    }
    if (range.min == range.max) return range.min;
    const auto [found, isNew] = symbols_.try_emplace(name, method_.symbols.size());
    if (isNew) method_.symbols.push_back({name, range});
    return IntExpr::symbol(found->second, range);
  }

  aten::Method& method_;
  const ImportOptions& options_;
  llvm::DenseMap<StringRef, aten::ValueId> ids_;
  std::map<std::string, unsigned> symbols_;
};

}  // namespace

aten::Graph outlineOf(const ModelProto& model, const ImportOptions& options) {
  aten::Graph graph;
  graph.methods.push_back({"forward"});
  Outliner outliner(graph.methods[0], options);
  outliner.addNodes(model.graph);
  outliner.addPorts(model.graph);
  return graph;
}

}  // namespace vkc::onnx
