#include "compiler/import/onnx/structure.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace vkc::onnx {
namespace {

std::vector<StringRef> namesReadBy(const NodeProto& node) {
  std::vector<StringRef> names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) llvm::append_range(names, attribute.graph->captures);
  }
  return names;
}

class InlinedSize {
 public:
  explicit InlinedSize(const ModelProto& model) : model_(model) {}

  int64_t of(const GraphProto& graph, unsigned depth) {
    refuseUnless(depth <= kMaxNesting, "its functions and subgraphs nest more than ", kMaxNesting,
                 " deep");
    int64_t count = 0;
    for (const NodeProto& node : graph.nodes) {
      count += 1 + ofCall(node, depth);
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) count += of(*attribute.graph, depth + 1);
      }
      refuseUnless(count <= kMaxNodes, "with its functions inlined it has more than ", kMaxNodes,
                   " nodes, which is the limit");
    }
    return count;
  }

 private:
  int64_t ofCall(const NodeProto& node, unsigned depth) {
    constexpr int64_t kOpen = -1;
    const FunctionProto* function = model_.functionOf(node);
    if (function == nullptr) return 0;
    if (sizes_.try_emplace(function, kOpen).second) {
      const int64_t size = of(function->body, depth + 1);
      sizes_[function] = size;
    }
    refuseUnless(sizes_[function] != kOpen, "the function ", qualifiedName(node),
                 " calls itself, which is a cycle");
    return sizes_[function];
  }

  const ModelProto& model_;
  llvm::DenseMap<const FunctionProto*, int64_t> sizes_;
};

}  // namespace

void sortNodes(GraphProto& graph) {
  llvm::DenseSet<StringRef> given;
  for (const ValueInfoProto& input : graph.inputs) {
    expect(given.insert(input.name).second, "two inputs are named '", input.name, "'");
  }
  for (const TensorProto& initializer : graph.initializers) given.insert(initializer.name);
  llvm::DenseMap<StringRef, size_t> producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const StringRef name : graph.nodes[i].outputs) {
      expect(name.empty() || (given.count(name) == 0 && producers.try_emplace(name, i).second),
             "two tensors are named '", name, "'");
    }
  }
  const auto capture = [&](StringRef name) {
    if (!name.empty() && producers.count(name) == 0 && given.insert(name).second) {
      graph.captures.push_back(name);
    }
  };
  for (const ValueInfoProto& output : graph.outputs) capture(output.name);

  enum Stage : uint8_t { Waiting, Open, Placed };
  std::vector<Stage> stages(graph.nodes.size(), Waiting);
  std::vector<NodeProto> sorted;
  std::vector<size_t> stack;
  for (size_t i = graph.nodes.size(); i-- > 0;) stack.push_back(i);
  while (!stack.empty()) {
    const size_t at = stack.back();
    if (stages[at] != Waiting) {
      if (stages[at] == Open) sorted.push_back(std::move(graph.nodes[at]));
      stages[at] = Placed;
      stack.pop_back();
      continue;
    }
    stages[at] = Open;
    for (const StringRef name : namesReadBy(graph.nodes[at])) {
      capture(name);
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      refuseUnless(stages[producer->second] != Open, "the graph has a cycle: the node '",
                   graph.nodes[at].name, "' reads '", name, "', which depends on that node");
      stack.push_back(producer->second);
    }
  }
  graph.nodes = std::move(sorted);
}

void requireInlinable(const ModelProto& model) { InlinedSize(model).of(model.graph, 0); }

}  // namespace vkc::onnx
