#include "compiler/import/executorch/plan_values.h"

#include <array>

namespace vkc::executorch {
namespace {

/// Where `share_mutable_buffers` puts them, at the same address in every method.
constexpr uint32_t kSharedArena = 2;

std::string bufferName(const et::Tensor& tensor) {
  return tensor.source() != nullptr ? flatbuffers::GetString(tensor.source()->name()) : "";
}

}  // namespace

DType typeOf(const et::Tensor& tensor) {
  static constexpr std::array kFirstTypes = {DType::U8,  DType::I8,  DType::I16, DType::I32,
                                             DType::I64, DType::F16, DType::F32, DType::F64};
  constexpr uint8_t kBool = 11;
  constexpr uint8_t kBFloat16 = 15;
  const auto type = static_cast<uint8_t>(tensor.type());
  if (type < kFirstTypes.size()) return kFirstTypes[type];
  refuseUnless(type == kBool || type == kBFloat16, "a tensor has PyTorch's element type number ",
               unsigned{type}, ", which is not supported; `vkc ops` lists the types that are");
  return type == kBool ? DType::Bool : DType::BF16;
}

PlanValues::PlanValues(const ProgramFile& file, const et::Plan& plan, MethodBuilder& b,
                       SharedStates& shared)
    : file_(file), b_(b), shared_(shared), inputs_(itemsOf(plan.inputs())) {
  for (const et::Value* value : itemsOf(plan.values())) {
    const auto id = static_cast<int64_t>(variables_.size());
    variables_.push_back({value});
    owners_.emplace(addressOf(id), id);
  }
}

/// What the memory plan leaves out has an address of its own.
std::string PlanValues::addressOf(int64_t id) const {
  const et::Tensor* described = tensor(id);
  if (described == nullptr || countElements(sizesOf(*described)) == 0) return concat(id);
  const et::Address* address = described->address();
  if (address == nullptr) return concat(id);
  return concat(address->arena(), ":", address->offset_high(), ":", address->offset_low());
}

bool PlanValues::hasDynamicTensor() const {
  return llvm::any_of(variables_, [](const Variable& variable) {
    const et::Tensor* described = variable.stored->content_as_Tensor();
    return described != nullptr && described->dynamism() != 0;
  });
}

bool PlanValues::isUntouched(int64_t id) const {
  return tensor(id) != nullptr && !variables_[id].value && tensor(id)->data() == 0 &&
         tensor(id)->source() == nullptr;
}

ValueId PlanValues::addResult(int64_t id) {
  const et::Tensor* described = tensor(id);
  if (described == nullptr) return b_.addNumber();
  return b_.addTensor(typeOf(*described), sizesOf(*described), described->dynamism() == 0);
}

void PlanValues::bind(int64_t id, ValueId value) {
  const auto held = contents_.find(addressOf(id));
  variables_[id].value = value;
  if (held != contents_.end()) variables_[id].contents = held->second;
}

void PlanValues::write(int64_t id, ValueId value) {
  contents_[addressOf(id)] = value;
  bind(id, value);
}

ValueId PlanValues::addState(const std::string& address) {
  const int64_t id = owners_.at(address);
  // A method lists its buffers before its inputs.
  expect(inputs_.empty() || id < inputs_.front(), "a tensor is read before it is computed");
  const et::Tensor& buffer = *tensor(id);
  const std::string name = bufferName(buffer);
  const bool isShared = buffer.address() != nullptr && buffer.address()->arena() == kSharedArena;
  const Sizes sizes = sizesOf(buffer);
  const std::string key =
      concat(name.empty() ? concat(isShared ? "" : b_.method().name, "@", address) : name, " ",
             nameOf(typeOf(buffer)), Shape(sizes.begin(), sizes.end()));
  const auto [known, isNew] = shared_.emplace(key, 0);
  const Tensor initial = file_.dataOf(buffer, typeOf(buffer));
  if (isNew) {
    known->second = b_.addState(name.empty() ? concat("state", b_.graph().states.size()) : name,
                                typeOf(buffer), sizes, initial);
  } else if (Tensor& sharedInitial = b_.graph().states[known->second].initial; !sharedInitial) {
    sharedInitial = initial;
  }
  const ValueId value = b_.addStateValue(known->second);
  states_.push_back({known->second, value, id});
  write(id, value);
  return value;
}

ValueId PlanValues::readTensor(int64_t id, const et::Tensor& described) {
  const Variable& variable = variables_[id];
  const std::string address = addressOf(id);
  const auto held = contents_.find(address);
  if (variable.value && (held == contents_.end() || held->second == variable.contents)) {
    return *variable.value;
  }
  const DType dtype = typeOf(described);
  const Sizes sizes = sizesOf(described);
  if (held == contents_.end() && (described.address() == nullptr || countElements(sizes) == 0)) {
    if (const Tensor data = file_.dataOf(described, dtype)) {
      const ValueId constant = b_.addConstant(data);
      bind(id, constant);
      return constant;
    }
  }
  ValueId value = held != contents_.end() ? held->second : addState(address);
  expect(b_[value].dtype == dtype, "a view has another type than its source");
  if (b_.bounds(value) != sizes) {
    expect(described.dynamism() == 0, "a dynamic view has no instruction");
    const ValueId view = addResult(id);
    b_.emit("aten.view.default", {use(value), integers(sizes)}, {view});
    value = view;
  }
  bind(id, value);
  return value;
}

Argument PlanValues::read(int64_t id, bool mayBeList) {
  const et::Value& value = stored(id);
  if (const et::Tensor* described = tensor(id)) return use(readTensor(id, *described));
  if (const std::optional<ValueId> computed = variables_[id].value) return use(*computed);
  refuseUnless(!llvm::is_contained(inputs_, id), "an input of '", b_.method().name,
               "' is a Python number that varies; export the model with a tensor in its place");

  Argument result = literalIn(value);
  Sizes items;
  if (const et::Ints* list = value.content_as_Ints()) {
    items = itemsOf(list->items());
    result.kind = Argument::List;
  }
  for (const et::Ids* list : {value.content_as_Tensors(), value.content_as_OptionalTensors()}) {
    if (list == nullptr) continue;
    llvm::append_range(items, itemsOf(list->items()));
    result.kind = Argument::List;
  }
  expect(mayBeList || result.kind != Argument::List, "a list holds a list");
  for (const int64_t item : items) {
    result.items.push_back(item == -1 ? Argument() : read(item, false));
  }
  return result;
}

void PlanValues::updateStates() {
  for (size_t i = 0, count = states_.size(); i < count; ++i) {
    const StateUse used = states_[i];
    const ValueId last = readTensor(used.id, *tensor(used.id));
    if (last != used.first) b_.method().stateUpdates.push_back({used.state, last});
  }
}

}  // namespace vkc::executorch
