#include "compiler/import/onnx/translator.h"

namespace vkc::onnx {
namespace {

/// What is needed was refused, and that has been reported.
struct Reported : std::exception {};

/// Before opset 7 these broadcast by attributes, or took other attributes and inputs.
const StringRef kChangedByOpset7[] = {"Add",      "And",     "BatchNormalization",
                                      "Cast",     "Concat",  "Div",
                                      "Dropout",  "Equal",   "GRU",
                                      "Gemm",     "Greater", "LSTM",
                                      "Less",     "Mul",     "Or",
                                      "PRelu",    "Pow",     "RNN",
                                      "Reshape",  "Sub",     "Tile",
                                      "Upsample", "Xor"};

int64_t opsetOf(const NodeProto& node, const Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  return found == opsets.end() ? 0 : found->second;
}

std::string subjectOf(const NodeProto& node, const Opsets& opsets) {
  return concat("node '", node.name, "': ", qualifiedName(node), " (opset ", opsetOf(node, opsets),
                ")");
}

/// Exporters name a node by its place in the model: "/layers.0/mlp/Gemm" is "layers.0.mlp.Gemm".
std::string modulePathOf(StringRef name) {
  std::string path = name.trim('/').str();
  std::replace(path.begin(), path.end(), '/', '.');
  return path;
}

const OperatorTable::Entry& entryFor(const NodeProto& node, const Opsets& opsets) {
  const OperatorTable::Entry* entry = OperatorTable::get().find(node);
  refuseUnless(entry != nullptr, "this operator is not supported");
  const int64_t opset = opsetOf(node, opsets);
  refuseUnless(opset > 0, "the model imports no opset for its domain");
  refuseUnless(!node.domain.empty() || opset >= kOldestOpset ||
                   !llvm::is_contained(kChangedByOpset7, node.op),
               "vkc reads this operator from opset ", kOldestOpset,
               " on; convert the model with onnx.version_converter");
  return *entry;
}

}  // namespace

/// The main graph, or one call of a function.
struct Translator::Frame {
  const Opsets& opsets;
  Operation::Attributes attributes;
  /// Goes before the names of its nodes.
  std::string prefix;
};

struct Translator::Scope {
  /// An initializer becomes a value when it is first read.
  struct Binding {
    /// Absent if it was refused, or is an initializer that has not been read.
    std::optional<Value> value;
    const TensorProto* initializer = nullptr;
  };

  const Frame& frame;
  /// The graph around a subgraph.
  Scope* outer = nullptr;
  unsigned depth = 0;
  std::map<StringRef, Binding> names;
};

void Translator::report(std::string problem) {
  if (reported_.insert(problem).second) problems_.push_back(std::move(problem));
}

bool Translator::attempt(const std::string& subject, llvm::function_ref<void()> work) {
  try {
    work();
    return true;
  } catch (const lowering::Refusal& refusal) {
    report(concat(subject, ": ", refusal.what()));
  } catch (const Reported&) {
    return false;
  }
  return false;
}

Value Translator::valueOf(StringRef name, Scope& scope) {
  if (name.empty()) return {};
  const auto found = scope.names.find(name);
  if (found == scope.names.end()) {
    refuseUnless(scope.outer != nullptr, "nothing gives '", name, "'");
    return valueOf(name, *scope.outer);
  }
  Scope::Binding& binding = found->second;
  if (!binding.value && binding.initializer == nullptr) throw Reported();
  if (!binding.value) {
    binding.value = constantValue(b_, *binding.initializer);
    b_.method().values[binding.value->id].name = name.str();
  }
  return *binding.value;
}

std::vector<std::optional<Value>> Translator::run(const Inputs& inputs) {
  const Frame frame{model_.opsets};
  Scope scope{frame};
  for (const auto& [name, value] : inputs) scope.names[name] = {value};
  translateNodes(model_.graph, scope);
  std::vector<std::optional<Value>> outputs;
  for (const ValueInfoProto& output : model_.graph.outputs) {
    outputs.emplace_back();
    attempt(concat("output '", output.name, "'"),
            [&] { outputs.back() = valueOf(output.name, scope); });
  }
  return outputs;
}

Values Translator::inlineGraph(const GraphProto& graph, const Values& inputs, Scope scope) {
  refuseUnless(scope.depth <= kMaxNesting, "functions and subgraphs nest more than ", kMaxNesting,
               " deep");
  refuseUnless(inputs.size() <= graph.inputs.size(), "its body takes ", graph.inputs.size(),
               " inputs, but is given ", inputs.size());
  refuseUnless(++nodeCount_ <= kMaxNodes, "with its loops unrolled the model has more than ",
               kMaxNodes, " nodes");
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    scope.names[graph.inputs[i].name] = {i < inputs.size() ? inputs[i] : Value()};
  }
  const Origin origin = b_.origin();
  translateNodes(graph, scope);
  b_.setOrigin(origin);
  Values outputs;
  for (const ValueInfoProto& output : graph.outputs) outputs.push_back(valueOf(output.name, scope));
  return outputs;
}

void Translator::translateNodes(const GraphProto& graph, Scope& scope) {
  for (const TensorProto& initializer : graph.initializers) {
    scope.names.try_emplace(initializer.name, Scope::Binding{std::nullopt, &initializer});
  }
  nodeCount_ += std::ssize(graph.nodes);
  for (const NodeProto& node : graph.nodes) {
    const std::string name = concat(scope.frame.prefix, node.name);
    b_.setOrigin({.name = name,
                  .modulePath = modulePathOf(name),
                  .sourceLine = concat(node.op, " node '", name, "'")});
    Values outputs;
    const bool isDone =
        attempt(subjectOf(node, scope.frame.opsets), [&] { outputs = translate(node, scope); });
    if (!isDone) findUnknownOperators(node, scope.frame.opsets, scope.depth);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      scope.names[node.outputs[i]] = {isDone ? std::optional(outputs[i]) : std::nullopt};
    }
  }
}

Values Translator::translate(const NodeProto& node, Scope& scope) {
  const Frame& frame = scope.frame;
  const FunctionProto* function = model_.functionOf(node);
  const OperatorTable::Entry* entry = function != nullptr ? nullptr : &entryFor(node, frame.opsets);
  Values inputs;
  for (const StringRef name : node.inputs) inputs.push_back(valueOf(name, scope));
  Operation::Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes[attribute.name] = &attribute;
    } else if (const auto given = frame.attributes.find(attribute.reference);
               given != frame.attributes.end()) {
      attributes[attribute.name] = given->second;
    }
  }

  Values outputs;
  if (function != nullptr) {
    for (const AttributeProto& fallback : function->defaults)
      attributes.emplace(fallback.name, &fallback);
    Opsets opsets = function->opsets;
    opsets.insert(frame.opsets.begin(), frame.opsets.end());
    const Frame called{opsets, attributes, b_.origin().name + "/"};
    outputs = inlineGraph(function->body, inputs, {called, nullptr, scope.depth + 1});
  } else {
    for (const Value& input : inputs) {
      if (input.storedType && entry->storage == OperatorTable::Refuses)
        computableType(*input.storedType);
    }
    const auto inlineHere = [&](const GraphProto& graph, const Values& given) {
      return inlineGraph(graph, given, {frame, &scope, scope.depth + 1});
    };
    const Operation::Inliner inliner = inlineHere;
    outputs = entry->translate(
        {b_, dimensions_, node, opsetOf(node, frame.opsets), inputs, attributes, inliner});
    for (Value& output : outputs) {
      if (entry->storage == OperatorTable::MovesFirstInput)
        output.storedType = inputs[0].storedType;
      output = b_.simplified(output);
    }
  }
  for (size_t i = outputs.size(); i < node.outputs.size(); ++i) {
    refuseUnless(node.outputs[i].empty(), "vkc does not compute its output '", node.outputs[i],
                 "'");
  }
  return outputs;
}

/// A node behind a refused one cannot be translated, but what it lacks can still be listed.
void Translator::findUnknownOperators(const NodeProto& node, const Opsets& opsets, unsigned depth) {
  if (depth > kMaxNesting || !searched_.insert(&node).second) return;
  if (const FunctionProto* function = model_.functionOf(node)) {
    Opsets own = function->opsets;
    own.insert(opsets.begin(), opsets.end());
    for (const NodeProto& inner : function->body.nodes) findUnknownOperators(inner, own, depth + 1);
  } else {
    attempt(subjectOf(node, opsets), [&] { entryFor(node, opsets); });
  }
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const NodeProto& inner : attribute.graph->nodes)
      findUnknownOperators(inner, opsets, depth + 1);
  }
}

void Translator::listOnlyUnknownOperators() {
  problems_.clear();
  reported_.clear();
  searched_.clear();
  for (const NodeProto& node : model_.graph.nodes) findUnknownOperators(node, model_.opsets, 0);
}

}  // namespace vkc::onnx
