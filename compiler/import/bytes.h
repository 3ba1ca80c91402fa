// What the readers share: checked access to a file's bytes, and tensors made from them.
#pragma once

#include <memory>
#include <vector>

#include "compiler/import/refusal.h"
#include "compiler/ir/core/tensor.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc {

using llvm::ArrayRef;
using lowering::refuse;
using lowering::refuseUnless;
using Sizes = std::vector<int64_t>;

template <typename... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  refuse("the file is damaged (", parts..., "); copy or export it again");
}

template <typename... Parts>
void expect(bool condition, const Parts&... parts) {
  if (!condition) damaged(parts...);
}

/// The element of a list at an index that comes from the file.
template <typename List>
decltype(auto) entry(List& list, uint64_t index, llvm::StringRef what) {
  expect(index < list.size(), what, " is missing");
  return list[index];
}

/// Part of a file.
struct Bytes {
  ArrayRef<uint8_t> data;
  std::shared_ptr<const void> owner;

  Bytes slice(uint64_t offset, uint64_t size) const;
  Bytes from(uint64_t offset) const;
  /// The little-endian number of `size` bytes at `offset`.
  uint64_t number(uint64_t offset, unsigned size) const;
  bool hasTag(uint64_t offset, llvm::StringRef tag) const;
};

/// Refuses a shape that the GPU could not address.
int64_t countElements(const Sizes& sizes);
/// The tensor at the start of `bytes`, which it shares.
Tensor tensorIn(const Bytes& bytes, DType dtype, const Sizes& sizes);
/// A dense copy of the elements that `strides` reach in `source`.
Tensor strided(const Tensor& source, const Sizes& sizes, const Sizes& strides);
Tensor reshaped(const Tensor& source, const Sizes& sizes);

}  // namespace vkc
