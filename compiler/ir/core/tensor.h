// Tensors in host memory: weights, and the values of the CPU evaluator.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/ir/core/dtype.h"
#include "llvm/ADT/ArrayRef.h"

namespace vkc {

/// Rounds toward zero, and gives the nearest 64-bit integer to what is beyond them, and 0 for NaN.
int64_t saturatedInteger(double value);

/// Dense, row-major and little-endian. Elements of under a byte follow one another from the lowest
/// bit up, with no gaps. Copies share their bytes.
class Tensor {
 public:
  Tensor() = default;
  /// Zeros, in memory of its own.
  Tensor(DType dtype, std::vector<int64_t> shape);
  /// A view of `bytes`, such as part of a mapped file, which `owner` keeps alive.
  Tensor(DType dtype, std::vector<int64_t> shape, const uint8_t* bytes,
         std::shared_ptr<const void> owner);

  /// False for a default-constructed tensor.
  explicit operator bool() const { return owner_ != nullptr; }
  DType dtype() const { return dtype_; }
  llvm::ArrayRef<int64_t> shape() const { return shape_; }
  int64_t elementCount() const;
  llvm::ArrayRef<uint8_t> bytes() const;

  /// The element at a row-major position.
  double get(int64_t position) const;
  /// The same for an integer type, exactly.
  int64_t getInteger(int64_t position) const;

  // These are for filling a tensor that has memory of its own, before it is shared.
  /// Rounds to the nearest value of a floating type; an integer must fit.
  void set(int64_t position, double value);
  /// For an integer type, which keeps the low bits.
  void setInteger(int64_t position, int64_t value);
  llvm::MutableArrayRef<uint8_t> mutableBytes();

 private:
  DType dtype_ = DType::F32;
  std::vector<int64_t> shape_;
  const uint8_t* bytes_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace vkc
