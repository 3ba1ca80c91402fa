#include "compiler/ir/core/tensor.h"

#include <cmath>
#include <cstring>

#include "compiler/ir/core/half.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

template <typename T>
T read(const uint8_t* bytes, int64_t position) {
  T value;
  std::memcpy(&value, bytes + position * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void write(uint8_t* bytes, int64_t position, T value) {
  std::memcpy(bytes + position * sizeof(T), &value, sizeof(T));
}

/// For elements of under a byte, which may reach into the next.
int readField(const uint8_t* bytes, int64_t position, unsigned bits) {
  const uint8_t* first = bytes + position * bits / 8;
  const unsigned shift = position * bits % 8;
  const unsigned pair = shift + bits > 8 ? first[0] | first[1] << 8 : first[0];
  return llvm::SignExtend32(pair >> shift, bits);
}

void writeField(uint8_t* bytes, int64_t position, unsigned bits, int value) {
  uint8_t* first = bytes + position * bits / 8;
  const unsigned shift = position * bits % 8;
  const unsigned mask = ((1U << bits) - 1) << shift;
  const unsigned field = (static_cast<unsigned>(value) << shift) & mask;
  first[0] = (first[0] & ~mask) | field;
  if (shift + bits > 8) first[1] = (first[1] & ~(mask >> 8)) | field >> 8;
}

}  // namespace

int64_t saturatedInteger(double value) {
  if (std::isnan(value)) return 0;
  if (std::abs(value) < 0x1p63) return static_cast<int64_t>(value);
  return value > 0 ? INT64_MAX : INT64_MIN;
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape) : dtype_(dtype), shape_(std::move(shape)) {
  auto memory = std::make_shared<std::vector<uint8_t>>((elementCount() * bitWidth(dtype) + 7) / 8);
  bytes_ = memory->data();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, const uint8_t* bytes,
               std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes), owner_(std::move(owner)) {}

int64_t Tensor::elementCount() const {
  int64_t count = 1;
  for (int64_t extent : shape_) count *= extent;
  return count;
}

llvm::ArrayRef<uint8_t> Tensor::bytes() const {
  return {bytes_, static_cast<size_t>((elementCount() * bitWidth(dtype_) + 7) / 8)};
}

llvm::MutableArrayRef<uint8_t> Tensor::mutableBytes() {
  return {const_cast<uint8_t*>(bytes_), bytes().size()};
}

double Tensor::get(int64_t position) const {
  switch (dtype_) {
    case DType::Bool:
      return bytes_[position] != 0 ? 1 : 0;
    case DType::I3:
    case DType::I4:
    case DType::I5:
    case DType::I6:
    case DType::I7:
      return readField(bytes_, position, bitWidth(dtype_));
    case DType::U8:
      return bytes_[position];
    case DType::I8:
      return read<int8_t>(bytes_, position);
    case DType::I16:
      return read<int16_t>(bytes_, position);
    case DType::I32:
      return read<int32_t>(bytes_, position);
    case DType::I64:
      return static_cast<double>(read<int64_t>(bytes_, position));
    case DType::F16:
      return fromF16(read<uint16_t>(bytes_, position));
    case DType::BF16:
      return fromBF16(read<uint16_t>(bytes_, position));
    case DType::F32:
      return read<float>(bytes_, position);
    case DType::F64:
      break;
  }
  return read<double>(bytes_, position);
}

int64_t Tensor::getInteger(int64_t position) const {
  return dtype_ == DType::I64 ? read<int64_t>(bytes_, position)
                              : static_cast<int64_t>(get(position));
}

void Tensor::setInteger(int64_t position, int64_t value) {
  if (dtype_ == DType::I64) return write(const_cast<uint8_t*>(bytes_), position, value);
  set(position, static_cast<int32_t>(value));
}

void Tensor::set(int64_t position, double value) {
  auto* bytes = const_cast<uint8_t*>(bytes_);
  switch (dtype_) {
    case DType::Bool:
      return write<uint8_t>(bytes, position, value != 0 ? 1 : 0);
    case DType::I3:
    case DType::I4:
    case DType::I5:
    case DType::I6:
    case DType::I7:
      return writeField(bytes, position, bitWidth(dtype_), static_cast<int>(value));
    case DType::U8:
    case DType::I8:
      return write(bytes, position, static_cast<uint8_t>(static_cast<int>(value)));
    case DType::I16:
      return write(bytes, position, static_cast<int16_t>(value));
    case DType::I32:
      return write(bytes, position, static_cast<int32_t>(value));
    case DType::I64:
      return write(bytes, position, saturatedInteger(value));
    case DType::F16:
      return write(bytes, position, toF16(static_cast<float>(value)));
    case DType::BF16:
      return write(bytes, position, toBF16(static_cast<float>(value)));
    case DType::F32:
      return write(bytes, position, static_cast<float>(value));
    case DType::F64:
      return write(bytes, position, value);
  }
}

}  // namespace vkc
