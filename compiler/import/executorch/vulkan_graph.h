// The reader of one Vulkan delegate's blob.
#pragma once

#include <optional>

#include "compiler/import/executorch/container.h"
#include "compiler/import/executorch/method_builder.h"

namespace vkc::executorch {

/// What the file says of an input or an output.
struct Signature {
  /// Absent for a number.
  std::optional<DType> dtype;
  Sizes bounds;

  /// The delegate narrows types, so only their kinds are compared.
  bool fits(const Signature& other) const;
};

class VulkanGraph {
 public:
  VulkanGraph(const Bytes& blob, const NamedData& data, MethodBuilder& b);

  std::vector<Signature> inputs() const { return signatures(root_.inputs()); }
  std::vector<Signature> outputs() const { return signatures(root_.outputs()); }
  /// True if the exporter rounded the weights to half precision.
  bool wasForcedToFp16() const { return forcedFp16_; }

  /// Appends its calls to the method, and gives its outputs. An input that it writes in place is
  /// replaced by its new value. `isStatic` says that no input varies in size.
  std::vector<ValueId> append(std::vector<ValueId>& inputs, bool isStatic);

 private:
  /// One of the graph's values, which a call may overwrite.
  struct Variable {
    const et::VulkanValue* stored = nullptr;
    std::optional<ValueId> first;
    ValueId current = 0;
  };

  std::vector<Signature> signatures(const flatbuffers::Vector<uint32_t>* ids) const;
  DType computedType(const et::VulkanTensor& tensor) const;
  Tensor constantOf(const et::VulkanTensor& tensor) const;
  ValueId read(uint64_t id);
  Argument argument(uint64_t id, bool mayBeList = true);
  void write(uint64_t id, ValueId value);
  void appendCall(const et::VulkanCall& call, bool isStatic);
  void keepState();

  Bytes blob_;
  const et::VulkanGraph& root_;
  const NamedData& data_;
  MethodBuilder& b_;
  std::vector<Variable> variables_;
  bool forcedFp16_ = false;
  bool hasInt64_ = false;
  bool hasSymbolicInts_ = false;
};

}  // namespace vkc::executorch
