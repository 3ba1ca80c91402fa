#include "compiler/import/bytes.h"

#include <cstring>

#include "compiler/import/value.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc {

Bytes Bytes::slice(uint64_t offset, uint64_t size) const {
  expect(offset <= data.size() && size <= data.size() - offset, "it is cut short");
  return {data.slice(offset, size), owner};
}

Bytes Bytes::from(uint64_t offset) const { return slice(offset, data.size() - offset); }

uint64_t Bytes::number(uint64_t offset, unsigned size) const {
  uint64_t value = 0;
  std::memcpy(&value, slice(offset, size).data.data(), size);
  return value;
}

bool Bytes::hasTag(uint64_t offset, llvm::StringRef tag) const {
  return llvm::toStringRef(data).substr(offset, tag.size()) == tag;
}

int64_t countElements(const Sizes& sizes) {
  refuseUnless(sizes.size() <= kMaxRank, "a tensor has ", sizes.size(),
               " dimensions; the limit is ", lowering::kMaxTensorRank);
  int64_t count = 1;
  for (const int64_t size : sizes) {
    expect(size >= 0, "a size is negative");
    refuseUnless(size <= lowering::kMaxInt / count,
                 "a tensor may have 2^31 elements or more; if its sizes are dynamic, export the ",
                 "model with a `max` on each Dim");
    count *= std::max<int64_t>(size, 1);
  }
  return llvm::is_contained(sizes, 0) ? 0 : count;
}

Tensor tensorIn(const Bytes& bytes, DType dtype, const Sizes& sizes) {
  const ArrayRef<uint8_t> data =
      bytes.slice(0, (countElements(sizes) * bitWidth(dtype) + 7) / 8).data;
  return data.empty() ? Tensor(dtype, sizes) : Tensor(dtype, sizes, data.data(), bytes.owner);
}

Tensor strided(const Tensor& source, const Sizes& sizes, const Sizes& strides) {
  const int64_t count = countElements(sizes);
  if (count == 0) return {source.dtype(), sizes};
  int64_t last = 0;
  for (const auto& [size, stride] : llvm::zip(sizes, strides)) last += (size - 1) * stride;
  expect(count <= source.elementCount() && last < source.elementCount(), "a weight is too small");

  Tensor result(source.dtype(), sizes);
  const int64_t width = bitWidth(source.dtype()) / 8;
  uint8_t* to = result.mutableBytes().data();
  const uint8_t* from = source.bytes().data();
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    int64_t rest = i;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) {
      position += rest % sizes[axis] * strides[axis];
    }
    std::memcpy(to + i * width, from + position * width, width);
  }
  return result;
}

Tensor reshaped(const Tensor& source, const Sizes& sizes) {
  expect(countElements(sizes) == source.elementCount(), "a weight has the wrong size");
  return {source.dtype(), sizes, source.bytes().data(), std::make_shared<Tensor>(source)};
}

}  // namespace vkc
