// ONNX's element types, and what vkc holds each in.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/ir/core/dtype.h"

namespace vkc::onnx {

struct ElementType {
  llvm::StringRef name;
  /// Absent if vkc cannot hold it.
  std::optional<DType> dtype;
  /// Its width in a file.
  unsigned bits = 0;
  bool isSigned = false;
  /// An integer type that vkc lacks is held in a wider one. It serves weights and quantised
  /// tensors, but no arithmetic, which would have to wrap around.
  bool isStorageOnly = false;

  /// The range of an integer type of at most 32 bits.
  int64_t least() const { return isSigned ? -(int64_t{1} << (bits - 1)) : 0; }
  int64_t greatest() const { return least() + (int64_t{1} << bits) - 1; }
};

/// The type that TensorProto.DataType gives this number.
const ElementType& elementType(int64_t number);
const ElementType& elementTypeOf(DType dtype);
/// Refuses a type that vkc cannot compute in.
DType computableType(const ElementType& type);

}  // namespace vkc::onnx
