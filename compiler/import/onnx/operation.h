// One node as its translation sees it, and the table of translations.
#pragma once

#include <functional>
#include <map>

#include "compiler/import/onnx/tensors.h"

namespace vkc::onnx {

class Dimensions;

/// Each accessor refuses an input or an attribute that is missing or of another kind.
class Operation {
 public:
  /// Translates a subgraph where the node stands, and gives its outputs.
  using Inliner = llvm::function_ref<Values(const GraphProto&, const Values& inputs)>;
  /// With references to a function's attributes resolved.
  using Attributes = std::map<StringRef, const AttributeProto*>;

  Operation(GraphBuilder& builder, Dimensions& dimensions, const NodeProto& node, int64_t version,
            Values inputs, Attributes attributes, Inliner inliner)
      : b(builder),
        opset(version),
        dimensions_(dimensions),
        node_(node),
        inputs_(std::move(inputs)),
        attributes_(std::move(attributes)),
        inliner_(inliner) {}

  GraphBuilder& b;
  /// The version of the node's domain.
  const int64_t opset;

  // Inputs and outputs.
  const Value& operator[](unsigned i) const;
  bool has(unsigned i) const { return i < inputs_.size() && inputs_[i]; }
  Value optional(unsigned i) const { return has(i) ? (*this)[i] : Value(); }
  /// All the inputs from `first` on, which must be tensors.
  Values tensors(unsigned first = 0) const;
  /// The same, whatever they are.
  Values values(unsigned first = 0) const;
  const Values& sequence(unsigned i) const;
  unsigned outputCount() const { return node_.outputs.size(); }
  bool wants(unsigned output) const {
    return output < outputCount() && !node_.outputs[output].empty();
  }

  // Inputs that must be known before the run.
  Tensor constant(unsigned i) const;
  Sizes integers(unsigned i) const;
  int64_t integer(unsigned i) const;
  std::vector<double> reals(unsigned i) const;
  double real(unsigned i) const;
  /// Integers that may follow from the symbols. One that comes from data becomes a symbol, within
  /// the bounds that --dim gives the input's name, or else `bounds`, or else those that are proved.
  Shape sizes(unsigned i, std::optional<Range> bounds = std::nullopt) const;
  IntExpr size(unsigned i, std::optional<Range> bounds = std::nullopt) const;
  /// The same for one integer that the translation has computed. --dim knows it by the name of the
  /// node's first output.
  IntExpr sizeOf(const Value& count) const;
  /// The greatest size that --dim gives the name of an output. `what` says what that size is.
  int64_t boundOfOutput(unsigned output, StringRef what) const;
  /// The bounds that it gives that name, for an operator that can do without.
  std::optional<Range> givenBounds(unsigned output) const;

  // Attributes. One with no `otherwise` must be there, but for a list, which is then empty.
  bool has(StringRef name) const { return attributes_.count(name) != 0; }
  int64_t integer(StringRef name, std::optional<int64_t> otherwise = std::nullopt) const;
  bool flag(StringRef name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(StringRef name, double otherwise) const;
  Sizes integers(StringRef name) const;
  std::vector<double> reals(StringRef name) const;
  std::vector<StringRef> texts(StringRef name) const;
  StringRef text(StringRef name) const;
  /// One of `choices`, of which the first is the default.
  StringRef choice(StringRef name, std::initializer_list<StringRef> choices) const;
  /// An element type, which vkc must be able to compute in.
  DType type(StringRef name, std::optional<DType> otherwise = std::nullopt) const;
  const AttributeProto& attribute(StringRef name) const;
  const GraphProto& graph(StringRef name) const;

  /// What was the attribute `name` before it became input `i`.
  Sizes integers(StringRef name, unsigned i) const { return has(i) ? integers(i) : integers(name); }
  Shape sizes(StringRef name, unsigned i, std::optional<Range> bounds = std::nullopt) const;

  /// An attribute that is one number.
  struct Setting {
    template <typename Number>
    Setting(StringRef name, Number value) : name(name), value(static_cast<double>(value)) {}

    StringRef name;
    double value;
  };
  /// What the newest version of another operator gives for `inputs`, with these attributes.
  Values as(StringRef op, Values inputs, std::initializer_list<Setting> settings = {}) const;
  /// The same, with this node's attributes.
  Values with(StringRef op, Values inputs) const {
    return other(op, std::move(inputs), attributes_);
  }

  Values run(const GraphProto& subgraph, const Values& inputs) const {
    return inliner_(subgraph, inputs);
  }

 private:
  Values other(StringRef op, Values inputs, Attributes attributes) const;
  Shape sizesOf(const Value& x, StringRef name, std::optional<Range> bounds) const;

  Dimensions& dimensions_;
  const NodeProto& node_;
  Values inputs_;
  Attributes attributes_;
  Inliner inliner_;
};

/// A stored tensor as a value.
Value constantValue(GraphBuilder& b, const TensorProto& tensor);

/// The one statement of which ONNX operators vkc supports. `vkc ops --onnx` prints it.
class OperatorTable {
 public:
  /// What an operator does with a tensor of a type that is storage only.
  enum Storage : uint8_t { Refuses, Reads, MovesFirstInput };

  struct Entry {
    /// Gives the outputs in order. Those that are not wanted may be false or left off the end.
    std::function<Values(const Operation&)> translate;
    /// What it refuses beyond the general limits.
    StringRef limits;
    Storage storage = Refuses;
  };

  static const OperatorTable& get();

  /// `name` is as qualifiedName gives it.
  Entry& add(StringRef name, Value (*translate)(const Operation&), StringRef limits = "");
  Entry& add(StringRef name, Values (*translate)(const Operation&), StringRef limits = "");
  /// An operator that is the ATen operator `op` of its inputs, with the type of the first or
  /// `result`.
  Entry& rename(StringRef name, StringRef op, std::optional<DType> result = std::nullopt);
  /// Another name for an operator that has been added.
  void alias(StringRef name, StringRef op) { entries_[name.str()] = entries_.at(op.str()); }

  const Entry* find(const NodeProto& node) const;
  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  std::map<std::string, Entry> entries_;
};

// Each is in the file of its name under operators/.
void addAttention(OperatorTable& table);
void addControlFlow(OperatorTable& table);
void addConvolution(OperatorTable& table);
void addCreation(OperatorTable& table);
void addElementwise(OperatorTable& table);
void addFusedAttention(OperatorTable& table);
void addFusedLayers(OperatorTable& table);
void addFusedQuantized(OperatorTable& table);
void addIndexing(OperatorTable& table);
void addLosses(OperatorTable& table);
void addMatmul(OperatorTable& table);
void addNormalization(OperatorTable& table);
void addPacking(OperatorTable& table);
void addPooling(OperatorTable& table);
void addQuantized(OperatorTable& table);
void addQuantizedBlocks(OperatorTable& table);
void addRandom(OperatorTable& table);
void addRecurrent(OperatorTable& table);
void addReduction(OperatorTable& table);
void addResize(OperatorTable& table);
void addSampling(OperatorTable& table);
void addSelection(OperatorTable& table);
void addSequences(OperatorTable& table);
void addSignals(OperatorTable& table);
void addViews(OperatorTable& table);

}  // namespace vkc::onnx
