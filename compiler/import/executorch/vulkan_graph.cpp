#include "compiler/import/executorch/vulkan_graph.h"

#include <array>
#include <cmath>

#include "compiler/import/executorch/operator_names.h"
#include "compiler/import/executorch/translate.h"
#include "compiler/import/value.h"

namespace vkc::executorch {
namespace {

Bytes graphSection(const Bytes& blob) {
  // The oldest blobs have no header.
  return blob.hasTag(4, "VH00") ? blob.slice(blob.number(10, 4), blob.number(14, 4)) : blob;
}

Bytes dataSection(const Bytes& blob) { return blob.slice(blob.number(18, 4), blob.number(22, 8)); }

DType dtypeFor(et::VulkanType type) {
  static constexpr std::array kTypes = {DType::Bool, DType::U8,  DType::I8,  DType::I32,
                                        DType::F16,  DType::F32, DType::F64, DType::I64};
  return entry(kTypes, static_cast<uint8_t>(type), "an element type");
}

DType givenType(const et::VulkanTensor& tensor) {
  return dtypeFor(tensor.given_type() == et::VulkanType::Unset ? tensor.type()
                                                               : tensor.given_type());
}

/// The exporter stores 1 and 1.0 as one value. An integer serves for both.
Argument asIntegerIfWhole(const Argument& number) {
  const bool isWhole = number.kind == Argument::Float && number.real == std::trunc(number.real) &&
                       std::abs(number.real) <= lowering::kMaxInt &&
                       (number.real != 0 || !std::signbit(number.real));
  return isWhole ? integer(static_cast<int64_t>(number.real)) : number;
}

}  // namespace

bool Signature::fits(const Signature& other) const {
  if (!dtype || !other.dtype) return dtype == other.dtype;
  return scalarTypeOf(*dtype) == scalarTypeOf(*other.dtype) && bounds == other.bounds;
}

VulkanGraph::VulkanGraph(const Bytes& blob, const NamedData& data, MethodBuilder& b)
    : blob_(blob),
      root_(verifiedRoot<et::VulkanGraph>(graphSection(blob), "VK00")),
      data_(data),
      b_(b) {
  for (const et::VulkanValue* value : itemsOf(root_.values())) {
    variables_.push_back({value});
    hasSymbolicInts_ |= value->content_type() == et::VulkanContent::SymbolicInt;
    if (const et::VulkanTensor* tensor = value->content_as_VulkanTensor()) {
      forcedFp16_ |= tensor->type() == et::VulkanType::F16 && givenType(*tensor) == DType::F32;
      hasInt64_ |= tensor->type() == et::VulkanType::I64;
    }
  }
}

std::vector<Signature> VulkanGraph::signatures(const flatbuffers::Vector<uint32_t>* ids) const {
  std::vector<Signature> found;
  for (const uint32_t id : itemsOf(ids)) {
    const et::VulkanTensor* tensor =
        entry(variables_, id, "a value").stored->content_as_VulkanTensor();
    found.push_back(tensor != nullptr ? Signature{givenType(*tensor), sizesOf(*tensor)}
                                      : Signature());
  }
  return found;
}

/// Undoes the exporter's narrowing. It writes int32 for int64 too, and with int64 a product that
/// overflows is an error rather than a wrong answer.
DType VulkanGraph::computedType(const et::VulkanTensor& tensor) const {
  const DType dtype = givenType(tensor);
  if (dtype == DType::I32 && !hasInt64_) return DType::I64;
  return dtype == DType::F16 && forcedFp16_ && tensor.constant() >= 0 ? DType::F32 : dtype;
}

Tensor VulkanGraph::constantOf(const et::VulkanTensor& tensor) const {
  const Sizes sizes = sizesOf(tensor);
  if (countElements(sizes) == 0) return {computedType(tensor), sizes};
  expect(static_cast<size_t>(tensor.constant()) < flatbuffers::VectorLength(root_.constants()),
         "a constant is missing");
  const et::VulkanConstant& place = *root_.constants()->Get(tensor.constant());
  const Bytes bytes = place.offset() == std::numeric_limits<uint64_t>::max()
                          ? data_.find(present(place.key()).str())
                          : dataSection(blob_).slice(place.offset(), place.size());
  Tensor stored = tensorIn(bytes, dtypeFor(tensor.type()), sizes);
  if (stored.dtype() == computedType(tensor)) return stored;
  expect(scalarTypeOf(stored.dtype()) == scalarTypeOf(computedType(tensor)) &&
             bitWidth(stored.dtype()) < bitWidth(computedType(tensor)),
         "a constant has two types");
  Tensor widened(computedType(tensor), sizes);
  for (int64_t i = 0, count = stored.elementCount(); i < count; ++i) widened.set(i, stored.get(i));
  return widened;
}

void VulkanGraph::write(uint64_t id, ValueId value) {
  Variable& variable = entry(variables_, id, "a value");
  if (!variable.first) variable.first = value;
  variable.current = value;
}

ValueId VulkanGraph::read(uint64_t id) {
  const Variable& variable = entry(variables_, id, "a value");
  if (!variable.first) {
    const et::VulkanTensor* tensor = variable.stored->content_as_VulkanTensor();
    expect(tensor != nullptr && tensor->constant() >= 0, "a value is read before it is computed");
    write(id, b_.addConstant(constantOf(*tensor)));
  }
  return variable.current;
}

Argument VulkanGraph::argument(uint64_t id, bool mayBeList) {
  const et::VulkanValue& value = *entry(variables_, id, "a value").stored;
  Argument result = asIntegerIfWhole(literalIn(value));
  if (const et::Ints* list = value.content_as_Ints()) {
    result = integers(itemsOf(list->items()));
  } else if (const et::Ids* ids = value.content_as_Ids()) {
    expect(mayBeList, "a list holds a list");
    result.kind = Argument::List;
    for (const int32_t item : itemsOf(ids->items())) result.items.push_back(argument(item, false));
  } else if (result.kind == Argument::None && value.content_type() != et::VulkanContent::Nothing) {
    result = use(read(id));
  }
  expect(mayBeList || result.kind != Argument::List, "a list holds a list");
  return result;
}

void VulkanGraph::appendCall(const et::VulkanCall& stored, bool isStatic) {
  const std::vector<int32_t> ids = itemsOf(stored.arguments());
  expect(!ids.empty(), "a call has no result");
  Translation call{b_, nameOfVulkanCall(stored.name()->str())};
  for (const int32_t id : ArrayRef<int32_t>(ids).drop_back())
    call.arguments.push_back(argument(id));

  const et::Ids* several = entry(variables_, ids.back(), "a value").stored->content_as_Ids();
  const std::vector<int32_t> resultIds =
      several != nullptr ? itemsOf(several->items()) : std::vector{ids.back()};
  for (const int32_t id : resultIds) {
    const et::VulkanTensor* tensor =
        entry(variables_, id, "a value").stored->content_as_VulkanTensor();
    call.results.push_back(tensor != nullptr
                               ? b_.addTensor(computedType(*tensor), sizesOf(*tensor), isStatic)
                               : b_.addNumber());
  }
  translate(call);
  for (const auto& [id, value] : llvm::zip(resultIds, call.results)) write(id, value);
  for (const auto& [position, value] : call.mutations) write(ids[position], value);
}

/// The file has no state as such: a buffer or a cache is a constant that some call overwrites.
void VulkanGraph::keepState() {
  for (const Variable& variable : variables_) {
    if (!variable.first || variable.first == variable.current) continue;
    aten::Value& value = b_[*variable.first];
    if (!value.constant) continue;
    const Tensor initial = std::exchange(value.constant, {});
    const unsigned state = b_.addState(concat("state", b_.graph().states.size()), initial.dtype(),
                                       initial.shape(), initial);
    value.state = state;
    b_.method().stateUpdates.push_back({state, variable.current});
  }
}

std::vector<ValueId> VulkanGraph::append(std::vector<ValueId>& inputs, bool isStatic) {
  const std::vector<uint32_t> inputIds = itemsOf(root_.inputs());
  for (const auto& [id, value] : llvm::zip(inputIds, inputs)) {
    const et::VulkanTensor* tensor =
        entry(variables_, id, "a value").stored->content_as_VulkanTensor();
    write(id, tensor != nullptr ? b_.cast(value, computedType(*tensor)) : value);
  }
  const std::string place = b_.place();
  const auto calls = itemsOf(root_.calls());
  for (size_t i = 0; i < calls.size(); ++i) {
    b_.setPlace(concat(place, place.empty() ? "" : ", ", "Vulkan call ", i));
    appendCall(*calls[i], isStatic && !hasSymbolicInts_);
  }
  std::vector<ValueId> outputs;
  for (const uint32_t id : itemsOf(root_.outputs())) outputs.push_back(read(id));
  keepState();
  for (auto [id, value] : llvm::zip(inputIds, inputs)) {
    if (variables_[id].first != variables_[id].current) value = variables_[id].current;
  }
  return outputs;
}

}  // namespace vkc::executorch
