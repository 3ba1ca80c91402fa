#include "compiler/import/executorch/method_builder.h"

namespace vkc::executorch {

Argument integers(const Sizes& values) {
  Argument list{Argument::List};
  for (const int64_t value : values) list.items.push_back(integer(value));
  return list;
}

MethodBuilder::MethodBuilder(aten::Graph& graph, std::string name)
    : graph_(graph), method_(graph.methods.emplace_back()) {
  method_.name = std::move(name);
}

ValueId MethodBuilder::addNumber() {
  method_.values.push_back({concat("value", bounds_.size())});
  bounds_.emplace_back();
  return bounds_.size() - 1;
}

ValueId MethodBuilder::addTensor(DType dtype, const Sizes& bounds, bool isExact) {
  Sizes sizes = bounds;  // The reference may be into `bounds_`.
  const ValueId id = addNumber();
  (*this)[id].dtype = dtype;
  if (isExact) (*this)[id].shape = Shape(sizes.begin(), sizes.end());
  bounds_[id] = std::move(sizes);
  return id;
}

ValueId MethodBuilder::addConstant(const Tensor& data) {
  const ValueId id = addTensor(data.dtype(), data.shape(), true);
  (*this)[id].constant = data;
  return id;
}

ValueId MethodBuilder::addStateValue(unsigned state) {
  const ValueId id =
      addTensor(graph_.states[state].dtype, maxExtents(graph_.states[state].shape), true);
  (*this)[id].state = state;
  return id;
}

unsigned MethodBuilder::addState(const std::string& name, DType dtype, const Sizes& sizes,
                                 const Tensor& initial) {
  const unsigned index = graph_.states.size();
  const bool isTaken =
      llvm::any_of(graph_.states, [&](const State& state) { return state.name == name; });
  const bool isZero = !initial || llvm::all_of(initial.bytes(), std::logical_not());
  graph_.states.push_back({isTaken ? concat(name, ".", index) : name, dtype,
                           Shape(sizes.begin(), sizes.end()), isZero ? Tensor() : initial});
  return index;
}

void MethodBuilder::emit(llvm::StringRef op, Arguments arguments, std::vector<ValueId> results) {
  method_.calls.push_back({{place_, op.str()}, std::move(arguments), std::move(results)});
}

Argument MethodBuilder::compute(llvm::StringRef op, Arguments arguments, DType dtype) {
  const ValueId result = addTensor(dtype, {}, false);
  emit(op, std::move(arguments), {result});
  return use(result);
}

ValueId MethodBuilder::emitOnce(llvm::StringRef op, Arguments arguments, ValueId result) {
  std::string key = op.str();
  for (const Argument& argument : arguments) {
    key += concat(argument.kind == Argument::Value ? " %" : " ", argument.integer);
  }
  const auto [first, isNew] = emitted_.emplace(key, result);
  if (isNew) emit(op, std::move(arguments), {result});
  return first->second;
}

void MethodBuilder::inBranch(llvm::function_ref<void()> emit) {
  std::map<std::string, ValueId> before = emitted_;
  emit();
  emitted_ = std::move(before);
}

ValueId MethodBuilder::cast(ValueId id, DType dtype) {
  if ((*this)[id].dtype == dtype) return id;
  const ValueId result = addTensor(dtype, bounds(id), false);
  emit("aten._to_copy.default", {use(id)}, {result});
  return result;
}

}  // namespace vkc::executorch
