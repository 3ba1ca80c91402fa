#include "compiler/import/aten_graph.h"
#include "compiler/support/error.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"
#include "tools/vkc/inspect/bundle_facts.h"
#include "tools/vkc/inspect/views.h"

namespace vkc::inspect {
namespace {

/// Graphviz reads backslashes and HTML entities within a quoted label.
std::string quote(llvm::StringRef label) {
  std::string quoted = "\"";
  for (const char c : label) {
    if (c == '\n') {
      quoted += "\\n";
    } else if (c == '&') {
      quoted += "&amp;";
    } else {
      if (c == '"' || c == '\\') quoted += '\\';
      quoted += c == '\0' ? ' ' : c;
    }
  }
  return quoted + '"';
}

/// A graph with a cluster for each method.
class Drawing {
 public:
  explicit Drawing(llvm::raw_ostream& out) : out_(out) {
    out_ << "digraph vkc {\n  node [shape=box, fontname=sans];\n  edge [fontname=sans, "
            "fontsize=10];\n";
  }
  Drawing(const Drawing&) = delete;
  ~Drawing() { out_ << (clusters_ > 0 ? "  }\n}\n" : "}\n"); }

  void startMethod(llvm::StringRef name) {
    if (clusters_++ > 0) out_ << "  }\n";
    out_ << "  subgraph cluster_" << clusters_ << " {\n    label=" << quote(name) << ";\n";
  }
  unsigned addStep(llvm::StringRef label, bool highlighted = false) {
    return addNode(label, highlighted ? ", style=filled, fillcolor=orange" : "");
  }
  unsigned addPort(llvm::StringRef name) { return addNode(name, ", shape=ellipse"); }
  void addEdge(unsigned from, unsigned to, llvm::StringRef label = "") {
    out_ << "    n" << from << " -> n" << to << " [label=" << quote(label) << "];\n";
  }

 private:
  unsigned addNode(llvm::StringRef label, llvm::StringRef style) {
    out_ << "    n" << nodes_ << " [label=" << quote(label) << style << "];\n";
    return nodes_++;
  }

  llvm::raw_ostream& out_;
  unsigned clusters_ = 0;
  unsigned nodes_ = 0;
};

void drawMethod(const aten::Method& method, Drawing& drawing) {
  drawing.startMethod(method.name);
  std::vector<std::optional<unsigned>> producers(method.values.size());
  const auto connect = [&](aten::ValueId id, unsigned to) {
    const aten::Value& value = method.values[id];
    if (!producers[id] && value.state) producers[id] = drawing.addPort(value.name);
    if (producers[id]) drawing.addEdge(*producers[id], to, value.shape ? concat(*value.shape) : "");
  };
  for (const aten::Port& input : method.inputs)
    producers[input.value] = drawing.addPort(input.name);
  for (const aten::Call& call : method.calls) {
    const unsigned step = drawing.addStep(call.origin.name + "\n" + call.origin.op);
    for (const aten::Argument& argument : call.arguments) {
      const bool isList = argument.kind == aten::Argument::List;
      for (const aten::Argument& item : isList ? ArrayRef(argument.items) : ArrayRef(argument)) {
        if (item.kind == aten::Argument::Value) connect(item.integer, step);
      }
    }
    for (const aten::ValueId result : call.results) producers[result] = step;
  }
  for (const aten::Port& output : method.outputs)
    connect(output.value, drawing.addPort(output.name));
}

/// The notes "result" and "input" start with a tensor's name, which links a dispatch to its
/// readers.
void drawSchedule(const vkb::Program& program, const vkb::Method& method,
                  const vkb::Schedule& schedule, Drawing& drawing) {
  drawing.startMethod(textOf(method.name()));
  std::vector<unsigned> inputs, outputs;
  for (const vkb::Tensor* tensor : *method.inputs())
    inputs.push_back(drawing.addPort(textOf(tensor->name())));
  for (const vkb::Tensor* tensor : *method.outputs())
    outputs.push_back(drawing.addPort(textOf(tensor->name())));

  llvm::StringMap<std::vector<unsigned>> producers;
  unsigned number = 0;
  for (const vkb::Dispatch* dispatch : *schedule.dispatches()) {
    std::string label =
        concat(number++, ": ", textOf(program.pipelines()->Get(dispatch->pipeline())->name()));
    const std::vector<llvm::StringRef> operators = operatorsOf(*dispatch);
    for (const llvm::StringRef name :
         llvm::SetVector<llvm::StringRef>(operators.begin(), operators.end())) {
      label += concat("\n", name);
    }
    const Notes notes = notesOf(dispatch->notes());
    bool converts = false;
    for (const auto& [key, value] : notes) {
      if (key == "masks") label += concat("\nmasks: ", value);
      converts |= key == "conversion";
    }
    const unsigned step = drawing.addStep(label, converts);
    for (const auto& [key, value] : notes) {
      const auto [tensor, description] = value.split(' ');
      if (key == "result") producers[tensor].push_back(step);
      if (key != "input") continue;
      for (const unsigned producer : producers[tensor])
        drawing.addEdge(producer, step, description);
    }
    for (const vkb::Binding* binding : *dispatch->bindings()) {
      if (binding->space() == vkb::Space::Input) drawing.addEdge(inputs[binding->index()], step);
      if (binding->space() == vkb::Space::Output) drawing.addEdge(step, outputs[binding->index()]);
    }
  }
}

}  // namespace

void printDot(const aten::Graph& graph, llvm::raw_ostream& out) {
  Drawing drawing(out);
  for (const aten::Method& method : graph.methods) drawMethod(method, drawing);
}

void printDot(const vkb::Bundle& bundle, const vkb::Program& program, llvm::raw_ostream& out) {
  Drawing drawing(out);
  for (uint32_t i = 0; i < bundle.methods()->size(); ++i) {
    drawSchedule(program, *bundle.methods()->Get(i), *program.schedules()->Get(i), drawing);
  }
}

}  // namespace vkc::inspect
