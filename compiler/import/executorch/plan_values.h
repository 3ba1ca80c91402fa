// The values of a program's method, as its instructions read and write them.
//
// A static view has no instruction: it is a tensor with the address of its source. A mutable buffer
// is an address that is read before it is written. So this follows what each address holds.
#pragma once

#include <optional>

#include "compiler/import/executorch/container.h"
#include "compiler/import/executorch/method_builder.h"

namespace vkc::executorch {

/// The graph's states that methods may share, by a buffer's name or its shared address.
using SharedStates = std::map<std::string, unsigned>;

/// Refuses a type that vkc lacks.
DType typeOf(const et::Tensor& tensor);

class PlanValues {
 public:
  PlanValues(const ProgramFile& file, const et::Plan& plan, MethodBuilder& b, SharedStates& shared);

  const et::Value& stored(int64_t id) const { return *entry(variables_, id, "a value").stored; }
  const et::Tensor* tensor(int64_t id) const { return stored(id).content_as_Tensor(); }
  bool hasDynamicTensor() const;
  /// True if it has been neither read nor written, and has no data in the file.
  bool isUntouched(int64_t id) const;

  Argument read(int64_t id, bool mayBeList = true);
  /// A new value of the kind that the file gives `id`.
  ValueId addResult(int64_t id);
  void write(int64_t id, ValueId value);
  /// Gives `id` a value without changing what its address holds.
  void bind(int64_t id, ValueId value);
  /// Records the last value of each state that was written.
  void updateStates();

 private:
  struct Variable {
    const et::Value* stored = nullptr;
    std::optional<ValueId> value;
    /// What its address held when it got that value.
    std::optional<ValueId> contents;
  };
  struct StateUse {
    unsigned state;
    ValueId first;
    int64_t id;
  };

  std::string addressOf(int64_t id) const;
  ValueId readTensor(int64_t id, const et::Tensor& tensor);
  ValueId addState(const std::string& address);

  const ProgramFile& file_;
  MethodBuilder& b_;
  SharedStates& shared_;
  std::vector<Variable> variables_;
  std::vector<int32_t> inputs_;
  std::map<std::string, ValueId> contents_;
  /// The first tensor at each address.
  std::map<std::string, int64_t> owners_;
  std::vector<StateUse> states_;
};

}  // namespace vkc::executorch
