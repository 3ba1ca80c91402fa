// The shapes of a method's inputs and outputs, and the integer arithmetic that relates them.
#pragma once

#include "runtime-lite/src/bundle.h"

namespace vkc::lite {

class Shapes {
 public:
  explicit Shapes(const vkb::Method& method) : method_(method) {}

  /// Every shape starts at its largest.
  [[nodiscard]] vkc_status create();

  const Array<vkc_tensor_info>& inputs() const { return inputs_; }
  const Array<vkc_tensor_info>& outputs() const { return outputs_; }

  /// Sets `changed` if the shape is new.
  [[nodiscard]] vkc_status setInput(uint32_t index, const int64_t* shape, uint32_t rank,
                                    bool& changed);

  /// Reads the symbols off the inputs, whose elements are at `inputData`, and checks them. Those
  /// that the GPU computes are then unknown, and so are the sizes that depend on them.
  [[nodiscard]] vkc_status start(const Array<uint8_t*>& inputData);
  /// These change a symbol that the GPU computes. The sizes follow at the next `resolve`.
  [[nodiscard]] vkc_status learn(uint32_t symbol, int32_t value);
  void forget(uint32_t symbol) { isUnknown_[symbol] = true; }
  /// Works out the sizes and the outputs' shapes, and checks the conditions, where all is known.
  [[nodiscard]] vkc_status resolve();
  const Array<int32_t>& symbols() const { return symbols_; }
  /// Negative if it is unknown.
  int64_t size(uint32_t index) const { return sizes_[index]; }
  bool isConstant(uint32_t size) const {
    return method_.sizes()->Get(size)->opcode() == vkb::SizeOpcode::Constant;
  }
  /// Whether any of these sizes is not a constant.
  bool isDynamic(const flatbuffers::Vector<uint32_t>& sizes) const;

 private:
  void evaluate();
  vkc_status followSizes();
  vkc_status readSymbol(uint32_t index, const Array<uint8_t*>& inputData);
  vkc_status checkInput(uint32_t index) const;
  vkc_status refuseShape(uint32_t index, const int64_t* shape, uint32_t rank,
                         const char* detail) const;

  const vkb::Method& method_;
  Array<vkc_tensor_info> inputs_;
  Array<vkc_tensor_info> outputs_;
  /// What those point into: each tensor's shape, largest shape and smallest shape, in turn.
  Array<int64_t> extents_;
  Array<int32_t> symbols_;
  Array<bool> isUnknown_;
  Array<int64_t> sizes_;
};

}  // namespace vkc::lite
