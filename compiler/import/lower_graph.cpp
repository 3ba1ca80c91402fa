// Walks each method's calls through the operator table, and gathers every refusal.

#include "compiler/import/import.h"
#include "compiler/import/index_widths.h"
#include "compiler/import/lower/complex.h"
#include "compiler/import/operator_table.h"
#include "compiler/import/stepwise_lowering.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace lowering {
namespace {

/// An argument is the result of a call that was refused, which has been reported already.
struct MissingArgument : std::exception {};

/// bfloat16 crosses the boundary as float32.
DType boundaryType(DType dtype) { return dtype == DType::BF16 ? DType::F32 : dtype; }

void requireSupported(const aten::Value& value) {
  refuseUnless(value.unsupportedType.empty(), "the element type ", value.unsupportedType,
               " is not supported");
  refuseUnless(value.dtype != DType::I4 || value.constant, "only a constant may be int4");
  if (value.shape && value.shape->size() > kMaxTensorRank) {
    refuse("a tensor has ", value.shape->size(), " dimensions; the limit is ", kMaxTensorRank);
  }
}

void requireReal(const aten::Value& port) {
  refuseUnless(!port.isComplex, "the element type complex64 is not supported for an input or an ",
               "output; pass pairs of floats, with torch.view_as_real and torch.view_as_complex");
}

/// Formulas nest from one call to the next, and everything after import recurses over them.
void requireShallow(const Item& item) {
  constexpr unsigned kMaxAtoms = 256;
  const auto isSmall = [](const IntExpr& size) { return size.size() <= kMaxAtoms; };
  const Number number = item.number.value_or(Number());
  refuseUnless(llvm::all_of(item.shape(), isSmall) && isSmall(number.symbolic.value_or(0)) &&
                   (!number.computed || number.computed->depth <= kMaxExprDepth / 4),
               "the arithmetic behind a size or a number is too long");
}

/// A lowering that disagrees with PyTorch about a shape must not go on to give a wrong answer.
void requireAsRecorded(const Item& item, const aten::Value& recorded) {
  refuseUnless(static_cast<bool>(item.tensor) == recorded.dtype.has_value(), "the result '",
               recorded.name, "' is of another kind than the graph records");
  if (!item.tensor) return;
  refuseUnless(item.tensor.dtype == recorded.dtype, "the result '", recorded.name,
               "' has another type than the graph records");
  if (!recorded.shape) return;
  const Shape& shape = item.tensor.shape();
  const auto mayBeEqual = [](const IntExpr& a, const IntExpr& b) {
    const Range difference = (a - b).range();
    return difference.min <= 0 && difference.max >= 0;
  };
  refuseUnless(std::ranges::equal(shape, *recorded.shape, mayBeEqual), "its result has the shape ",
               shape, ", but the graph records ", *recorded.shape);
}

/// A call may end by reshaping what it has computed, which then has the same elements.
void attachStatistics(Node* node, const aten::Value& value) {
  while (node != nullptr && !node->data && !node->evidence.values) {
    node->evidence.values = value.statistics;
    Node* source = node->primitive == Primitive::Map ? node->result->source : nullptr;
    const bool isReshaped = source != nullptr && source->origins == node->origins &&
                            elementCount(source->shape) == elementCount(node->shape);
    node = isReshaped ? source : nullptr;
  }
}

class MethodLowering {
 public:
  MethodLowering(const aten::Method& method, Module& module, Function& function,
                 std::vector<std::string>& problems)
      : method_(method),
        module_(module),
        builder_(function, module.states),
        problems_(problems),
        items_(method.values.size()),
        refused_(method.values.size()) {}

  void run() {
    Function& function = builder_.function();
    function.name = method_.name;
    function.symbols = method_.symbols;
    for (const aten::Port& port : method_.inputs) {
      if (!attempt(concat("input '", port.name, "'"), [&] { addInput(port); })) {
        refused_[port.value] = true;
      }
    }
    for (const aten::Call& call : method_.calls) lowerOrReport(call);
    builder_.setOrigin(nullptr);
    if (problems_.empty() && !builder_.regions().areClosed()) {
      problems_.emplace_back("a branch or a loop does not end");
    }
    for (const aten::Port& port : method_.outputs) {
      attempt(concat("output '", port.name, "'"), [&] { addOutput(port); });
    }
    for (const aten::StateUpdate& update : method_.stateUpdates) {
      attempt(concat("state '", module_.states[update.state].name, "'"),
              [&] { addStateUpdate(update); });
    }
    builder_.generator().finish(builder_, module_);
    requireNarrowIndices(function);
  }

 private:
  friend StepwiseLowering;

  bool attempt(const std::string& subject, llvm::function_ref<void()> work) {
    try {
      work();
      return true;
    } catch (const Refusal& refusal) {
      problems_.push_back(concat(subject, ": ", refusal.what()));
    } catch (const MissingArgument&) {
      return false;
    }
    return false;
  }

  void addInput(const aten::Port& port) {
    const aten::Value& value = method_.values[port.value];
    requireSupported(value);
    requireReal(value);
    if (!value.dtype || !value.shape) refuse("it is not a tensor of a known shape");
    Function& function = builder_.function();
    Node node;
    node.primitive = Primitive::Input;
    node.dtype = boundaryType(*value.dtype);
    node.shape = Space(*value.shape).shape;
    node.index = function.inputs.size();
    Node* added = function.add(std::move(node));
    function.inputs.push_back({port.name, added->dtype, added, port.alias});
    items_[port.value] = Value{added, *value.dtype};
    attachStatistics(added, value);
  }

  void addOutput(const aten::Port& port) {
    const Item item = resolve(port.value);
    requireReal(method_.values[port.value]);
    const Value value = builder_.asTensor(item);
    builder_.function().outputs.push_back({port.name, boundaryType(value.dtype), value.node});
  }

  void addStateUpdate(const aten::StateUpdate& update) {
    const State& state = module_.states[update.state];
    Value value = resolve(update.value).tensor;
    refuseUnless(static_cast<bool>(value), "its new value is not a tensor");
    if (value.dtype != state.dtype || value.shape() != state.shape) {
      builder_.requireBroadcastsTo(value.shape(), state.shape);
      value = builder_.map(state.dtype, state.shape, [&](const Indices& at) {
        return castTo(value.broadcastAt(at), state.dtype);
      });
    }
    builder_.function().stateUpdates.push_back({update.state, value.node});
  }

  /// Constants and states get their nodes at their first use.
  Item resolve(aten::ValueId id) {
    if (items_[id]) return items_[id];
    if (refused_[id]) throw MissingArgument();
    const aten::Value& value = method_.values[id];
    requireSupported(value);
    if (value.constant) {
      const Value constant = builder_.constant(value.constant);
      constant.node->evidence.importance = value.importance;
      items_[id] = value.isComplex ? fromPairs(builder_, constant) : constant;
    } else if (value.formula) {
      items_[id] = Number::ofInt(*value.formula);
    } else if (value.state) {
      const State& state = module_.states[*value.state];
      if (state.initial) requireFits32Bits(state.initial);
      Node node;
      node.primitive = Primitive::State;
      node.dtype = state.dtype;
      node.shape = Space(state.shape).shape;
      node.index = *value.state;
      node.evidence.values = value.statistics;
      items_[id] = Value{builder_.function().add(std::move(node)), state.dtype};
    } else {
      refuse("it uses '", value.name, "', which vkc does not compute");
    }
    return items_[id];
  }

  void lower(const aten::Call& call) {
    const auto& entries = OperatorTable::get().entries();
    const auto entry = entries.find(call.origin.op);
    refuseUnless(entry != entries.end(), "this operator is not supported");
    for (const aten::ValueId id : call.results) requireSupported(method_.values[id]);
    const auto resolver = [&](aten::ValueId id) { return resolve(id); };
    const Results results =
        entry->second.apply(builder_, Arguments(builder_, method_, call, resolver));
    for (const auto& [id, item] : llvm::zip(call.results, results)) {
      if (!item) continue;
      requireShallow(item);
      requireAsRecorded(item, method_.values[id]);
      items_[id] = item;
      attachStatistics(item.tensor.node, method_.values[id]);
      attachStatistics(item.tensor.imaginary, method_.values[id]);
    }
  }

  void lowerOrReport(const aten::Call& call) {
    const Origin& origin = module_.origins.emplace_back(call.origin);
    builder_.setOrigin(&origin);
    const std::string subject =
        concat(origin.sourceLine.empty() ? origin.name : origin.sourceLine, ": ", origin.op,
               origin.modulePath.empty() ? "" : " in ", origin.modulePath);
    if (attempt(subject, [&] { lower(call); })) return;
    for (const aten::ValueId id : call.results) standIn(id);
  }

  /// Gives a refused result zeros, where it can, so that the calls that use it are examined too.
  void standIn(aten::ValueId id) {
    const aten::Value& value = method_.values[id];
    refused_[id] = true;
    if (!value.dtype || !value.shape || value.shape->size() > kMaxTensorRank) return;
    try {
      items_[id] = builder_.full(*value.dtype, *value.shape, intLiteral(0));
    } catch (const Refusal&) {
      items_[id] = {};
    }
  }

  const aten::Method& method_;
  Module& module_;
  Builder builder_;
  std::vector<std::string>& problems_;
  std::vector<Item> items_;
  std::vector<bool> refused_;
};

}  // namespace

struct StepwiseLowering::Parts {
  Parts(const aten::Graph& graph, const aten::Method& method)
      : graph(graph), lowering(method, module, function, problems) {}

  const aten::Graph& graph;
  Module module;
  Function function;
  std::vector<std::string> problems;
  MethodLowering lowering;
};

StepwiseLowering::StepwiseLowering(const aten::Graph& graph, const aten::Method& method)
    : parts_(std::make_unique<Parts>(graph, method)) {}

StepwiseLowering::~StepwiseLowering() = default;

StepwiseLowering::Parts& StepwiseLowering::current() {
  MethodLowering& lowering = parts_->lowering;
  lowering.items_.resize(lowering.method_.values.size());
  lowering.refused_.resize(lowering.method_.values.size());
  std::vector<State>& states = parts_->module.states;
  const std::vector<State>& given = parts_->graph.states;
  llvm::append_range(states, llvm::drop_begin(given, std::min(states.size(), given.size())));
  return *parts_;
}

void StepwiseLowering::addInput(const aten::Port& port) {
  parts_->function.symbols = parts_->lowering.method_.symbols;
  current().lowering.addInput(port);
}

void StepwiseLowering::lower(const aten::Call& call) { current().lowering.lower(call); }
Item StepwiseLowering::resolve(aten::ValueId id) { return current().lowering.resolve(id); }
Builder& StepwiseLowering::builder() { return parts_->lowering.builder_; }

}  // namespace lowering

Expected<Module> lowerGraph(const aten::Graph& graph) {
  Module module;
  module.states = graph.states;
  module.functions.resize(graph.methods.size());
  std::string report;
  size_t count = 0;
  for (size_t i = 0; i < graph.methods.size(); ++i) {
    std::vector<std::string> problems;
    lowering::MethodLowering(graph.methods[i], module, module.functions[i], problems).run();
    const std::string method = graph.methods.size() > 1 ? graph.methods[i].name + ": " : "";
    for (const std::string& problem : problems) report += concat("\n  ", method, problem);
    count += problems.size();
  }
  if (count == 0) return module;
  return fail("cannot compile ", count, count == 1 ? " node" : " nodes", " of the graph:", report,
              "\n`vkc ops` lists the supported operators and their limits. Rewrite these parts "
              "of the model, or move them out of it.");
}

Expected<Module> importModel(llvm::StringRef path, const ImportOptions& options) {
  Expected<aten::Graph> graph = readModel(path, options);
  if (!graph) return graph.takeError();
  Expected<Module> module = lowerGraph(*graph);
  if (!module) return fail(path, ": ", llvm::toString(module.takeError()));
  return module;
}

}  // namespace vkc
