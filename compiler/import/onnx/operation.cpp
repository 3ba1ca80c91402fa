#include "compiler/import/onnx/operation.h"

#include "compiler/import/onnx/dimensions.h"
#include "compiler/import/onnx/translator.h"
#include "compiler/support/shell.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc::onnx {
namespace {

/// The longest list of axes, sizes or scales.
constexpr int64_t kMaxList = 1 << 16;

template <typename List>
auto only(const List& list, const llvm::Twine& what) {
  if (list.size() != 1) refuse(what, " should be one value of another type or length");
  return list[0];
}

std::optional<Range> tighter(std::optional<Range> a, std::optional<Range> b) {
  if (!a || !b) return a ? a : b;
  return Range{std::clamp(b->min, a->min, a->max), std::clamp(b->max, a->min, a->max)};
}

}  // namespace

const Value& Operation::operator[](unsigned i) const {
  refuseUnless(has(i), "its input ", i, " is missing");
  refuseUnless(!inputs_[i].sequence, "its input ", i, " should be a tensor, not a sequence");
  return inputs_[i];
}

Values Operation::tensors(unsigned first) const {
  Values all = {(*this)[first]};
  for (unsigned i = first + 1; i < inputs_.size(); ++i) all.push_back((*this)[i]);
  return all;
}

Values Operation::values(unsigned first) const {
  return {inputs_.begin() + std::min<size_t>(first, inputs_.size()), inputs_.end()};
}

const Values& Operation::sequence(unsigned i) const {
  refuseUnless(has(i) && inputs_[i].sequence, "its input ", i, " should be a sequence");
  return *inputs_[i].sequence;
}

Tensor Operation::constant(unsigned i) const {
  Tensor data = b.constantOf((*this)[i]);
  const StringRef name = node_.inputs[i];
  if (!data && (*this)[i].lowered.node->primitive == Primitive::Input) {
    refuse("its input '", name, "' must be a constant; fix it with --constant ",
           shellWord(concat(name, "=FILE.npy")));
  }
  refuseUnless(static_cast<bool>(data), "its input '", name, "' must be a constant; fix the sizes ",
               "behind it with --dim NAME=N, or the inputs with --constant NAME=FILE.npy");
  refuseUnless(data.elementCount() <= kMaxList, "its input '", name, "' is too long");
  return data;
}

Sizes Operation::integers(unsigned i) const {
  const Tensor data = constant(i);
  Sizes values;
  for (int64_t at = 0; at < data.elementCount(); ++at) {
    values.push_back((*this)[i].isFloat() ? saturatedInteger(data.get(at)) : data.getInteger(at));
  }
  return values;
}

std::vector<double> Operation::reals(unsigned i) const {
  const Tensor data = constant(i);
  std::vector<double> values(data.elementCount());
  for (int64_t at = 0; at < data.elementCount(); ++at) values[at] = data.get(at);
  return values;
}

int64_t Operation::integer(unsigned i) const {
  return only(integers(i), "its input " + llvm::Twine(i));
}
double Operation::real(unsigned i) const { return only(reals(i), "its input " + llvm::Twine(i)); }

Shape Operation::sizesOf(const Value& given, StringRef name, std::optional<Range> bounds) const {
  const Value x = given.isFloat() ? cast(given, DType::I64) : given;
  const int64_t count = staticSize(elementCount(x.shape()), concat("the length of '", name, "'"));
  refuseUnless(count <= kMaxList, "its input '", name, "' is too long");
  Shape values;
  for (int64_t i = 0; i < count; ++i) {
    if (const std::optional<IntExpr> known = b.elementOf(x, i)) {
      // No tensor is larger, and the arithmetic that follows must not overflow.
      values.push_back(known->isConstant() ? std::clamp(known->offset(), -kMaxInt, kMaxInt)
                                           : *known);
      continue;
    }
    const std::string element = count == 1 ? name.str() : concat(name, ":", i);
    const bool isInput = given.lowered.node->primitive == Primitive::Input;
    const std::string place = concat("a size from data, for the ", node_.op, " node '", node_.name,
                                     "'", isInput ? "; --constant can fix that input instead" : "");
    std::optional<Range> range = dimensions_.given(element);
    if (!range) range = tighter(bounds, b.boundsOf(x));
    values.push_back(
        b.sizeFromData(x, i, element, range ? *range : dimensions_.boundsOf(element, place)));
  }
  return values;
}

Shape Operation::sizes(unsigned i, std::optional<Range> bounds) const {
  const Value& x = (*this)[i];
  return sizesOf(x, node_.inputs[i], bounds);
}

IntExpr Operation::size(unsigned i, std::optional<Range> bounds) const {
  return only(sizes(i, bounds), "its input " + llvm::Twine(i));
}

IntExpr Operation::sizeOf(const Value& count) const {
  return only(sizesOf(count, wants(0) ? node_.outputs[0] : node_.name, std::nullopt), "a count");
}

std::optional<Range> Operation::givenBounds(unsigned output) const {
  return wants(output) ? dimensions_.given(node_.outputs[output].str()) : std::nullopt;
}

int64_t Operation::boundOfOutput(unsigned output, StringRef what) const {
  const StringRef name = wants(output) ? node_.outputs[output] : node_.name;
  return dimensions_
      .boundsOf(name.str(), concat(what, " of the ", node_.op, " node '", node_.name, "'"))
      .max;
}

Shape Operation::sizes(StringRef name, unsigned i, std::optional<Range> bounds) const {
  if (has(i)) return sizes(i, bounds);
  const Sizes values = integers(name);
  return {values.begin(), values.end()};
}

const AttributeProto& Operation::attribute(StringRef name) const {
  refuseUnless(has(name), "its attribute '", name, "' is missing");
  return *attributes_.at(name);
}

int64_t Operation::integer(StringRef name, std::optional<int64_t> otherwise) const {
  if (otherwise && !has(name)) return *otherwise;
  return std::clamp(only(attribute(name).integers, "its attribute " + name), -kMaxInt, kMaxInt);
}

double Operation::real(StringRef name, double otherwise) const {
  return has(name) ? only(attribute(name).reals, "its attribute " + name) : otherwise;
}

Sizes Operation::integers(StringRef name) const {
  Sizes values = has(name) ? attribute(name).integers : Sizes();
  for (int64_t& value : values) value = std::clamp(value, -kMaxInt, kMaxInt);
  return values;
}

std::vector<double> Operation::reals(StringRef name) const {
  return has(name) ? attribute(name).reals : std::vector<double>();
}

std::vector<StringRef> Operation::texts(StringRef name) const {
  return has(name) ? attribute(name).texts : std::vector<StringRef>();
}

StringRef Operation::text(StringRef name) const {
  return only(attribute(name).texts, "its attribute " + name);
}

StringRef Operation::choice(StringRef name, std::initializer_list<StringRef> choices) const {
  const StringRef chosen = has(name) ? text(name) : *choices.begin();
  refuseUnless(llvm::is_contained(choices, chosen), "its ", name, " '", chosen,
               "' is not supported; vkc takes ", llvm::join(choices.begin(), choices.end(), ", "));
  return chosen;
}

DType Operation::type(StringRef name, std::optional<DType> otherwise) const {
  if (otherwise && integer(name, 0) == 0) return *otherwise;
  return computableType(elementType(integer(name)));
}

const GraphProto& Operation::graph(StringRef name) const {
  refuseUnless(attribute(name).graph != nullptr, "its attribute '", name, "' should be a graph");
  return *attribute(name).graph;
}

Values Operation::other(StringRef op, Values inputs, Attributes attributes) const {
  NodeProto node{.name = node_.name, .op = node_.op};
  node.inputs.assign(inputs.size(), node_.name);
  node.outputs = {node_.name};
  return OperatorTable::get().entries().at(op.str()).translate(
      {b, dimensions_, node, kNewestOpset, std::move(inputs), std::move(attributes), inliner_});
}

Values Operation::as(StringRef op, Values inputs, std::initializer_list<Setting> settings) const {
  std::vector<AttributeProto> given;
  for (const auto& [name, value] : settings) {
    given.push_back({.name = name, .integers = {saturatedInteger(value)}, .reals = {value}});
  }
  Attributes attributes;
  for (const AttributeProto& attribute : given) attributes[attribute.name] = &attribute;
  return other(op, std::move(inputs), attributes);
}

Value constantValue(GraphBuilder& b, const TensorProto& tensor) {
  if (!tensor.data) computableType(*tensor.type);
  Value value = b.constant(tensor.data);
  if (tensor.type->isStorageOnly) value.storedType = tensor.type;
  return value;
}

const OperatorTable& OperatorTable::get() {
  static const OperatorTable table = [] {
    OperatorTable all;
    for (auto* addFamily :
         {addAttention, addControlFlow,    addConvolution, addCreation,       addElementwise,
          addIndexing,  addLosses,         addMatmul,      addNormalization,  addPacking,
          addPooling,   addQuantized,      addRandom,      addRecurrent,      addReduction,
          addResize,    addSampling,       addSelection,   addSequences,      addSignals,
          addViews,     addFusedAttention, addFusedLayers, addFusedQuantized, addQuantizedBlocks}) {
      addFamily(all);
    }
    return all;
  }();
  return table;
}

OperatorTable::Entry& OperatorTable::add(StringRef name, Value (*translate)(const Operation&),
                                         StringRef limits) {
  return entries_[name.str()] = {[translate](const Operation& n) { return Values{translate(n)}; },
                                 limits};
}

OperatorTable::Entry& OperatorTable::add(StringRef name, Values (*translate)(const Operation&),
                                         StringRef limits) {
  return entries_[name.str()] = {translate, limits};
}

OperatorTable::Entry& OperatorTable::rename(StringRef name, StringRef op,
                                            std::optional<DType> result) {
  return entries_[name.str()] = {[op, result](const Operation& n) {
           const Values inputs = n.tensors();
           const std::vector<Operand> operands(inputs.begin(), inputs.end());
           return Values{n.b.call(op, operands, result.value_or(n[0].dtype()))};
         }};
}

const OperatorTable::Entry* OperatorTable::find(const NodeProto& node) const {
  const auto found = entries_.find(qualifiedName(node));
  return found == entries_.end() ? nullptr : &found->second;
}

}  // namespace vkc::onnx
