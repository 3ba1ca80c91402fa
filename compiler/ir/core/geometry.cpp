#include "compiler/ir/core/geometry.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "compiler/ir/core/half.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

namespace vkc {
namespace {

DType storedTypeOf(DType dtype, const Layout& layout) {
  if (layout.narrow) return *layout.narrow;
  const Storage storage = layout.storage;
  bool floating = scalarTypeOf(dtype) == ScalarType::Float;
  bool narrow = dtype == DType::BF16 || isNarrowInteger(dtype);
  if (dtype == DType::F16 && storage != Storage::Dense) return dtype;
  if (narrow && storage == Storage::Buffer) return dtype;
  return floating ? DType::F32 : DType::I32;
}

/// Copies `count` elements, which are `fromStride` apart, to adjacent positions.
void copyRun(const Tensor& from, int64_t fromPosition, int64_t fromStride, Tensor& to,
             int64_t toPosition, int64_t count) {
  const int64_t bits = bitWidth(to.dtype());
  const bool wholeBytes = ((fromPosition | toPosition | count) * bits) % 8 == 0;
  if (from.dtype() == to.dtype() && fromStride == 1 && wholeBytes) {
    std::copy_n(from.bytes().data() + fromPosition * bits / 8, count * bits / 8,
                to.mutableBytes().data() + toPosition * bits / 8);
    return;
  }
  double largest = to.dtype() == DType::F16 ? kLargestF16 : std::numeric_limits<float>::max();
  for (int64_t i = 0; i < count; ++i) {
    double value = from.get(fromPosition + i * fromStride);
    to.set(toPosition + i, std::isinf(value) ? value : std::clamp(value, -largest, largest));
  }
}

void interleaveNibbles(llvm::MutableArrayRef<uint8_t> bytes) {
  auto spread = [](uint32_t fourNibbles) {
    const uint32_t pairs = (fourNibbles | fourNibbles << 8) & 0x00ff00ff;
    return (pairs | pairs << 4) & 0x0f0f0f0f;
  };
  for (size_t at = 0; at < bytes.size(); at += 4) {
    const uint32_t word = llvm::support::endian::read32le(&bytes[at]);
    llvm::support::endian::write32le(&bytes[at], spread(word & 0xffff) | spread(word >> 16) << 4);
  }
}

/// Each element in the low bits of a byte. Their number is a multiple of 8.
Tensor asBytes(const Tensor& data) {
  Tensor result(DType::I8, data.shape().vec());
  const unsigned bits = bitWidth(data.dtype());
  const uint8_t* from = data.bytes().data();
  const llvm::MutableArrayRef<uint8_t> to = result.mutableBytes();
  for (uint8_t* out = to.begin(); out != to.end(); out += 8) {
    uint64_t fields = 0;
    for (unsigned i = 0; i < bits; ++i) fields |= uint64_t{*from++} << 8 * i;
    for (unsigned i = 0; i < 8; ++i) out[i] = fields >> bits * i;
  }
  return result;
}

/// Fills a plane with `bits` bits of each of the `elements`, from bit `first` up.
void fillPlane(ArrayRef<uint8_t> elements, unsigned first, unsigned bits, uint8_t* plane) {
  using llvm::support::endian::read32le;
  const uint32_t mask = ((1U << bits) - 1) * 0x01010101U;
  for (const uint8_t* vector = elements.begin(); vector != elements.end(); plane += 4) {
    uint32_t word = 0;
    for (unsigned shift = 0; shift < 8 && vector != elements.end(); shift += bits, vector += 4) {
      word |= (read32le(vector) >> first & mask) << shift;
    }
    llvm::support::endian::write32le(plane, word);
  }
}

}  // namespace

Geometry::Geometry(DType dtype, Shape shape, Layout layout)
    : shape_(std::move(shape)), layout_(layout), storedType_(storedTypeOf(dtype, layout)) {
  if (layout_.storage == Storage::Dense) {
    storedShape_ = shape_;
    return;
  }
  std::vector<int64_t> extents = maxExtents(shape_);
  int64_t packed = 1;
  if (!extents.empty()) {
    packed = extents[layout_.packedAxis];
    extents.erase(extents.begin() + layout_.packedAxis);
  }
  int64_t run = layout_.block != 0 ? layout_.block : packed;
  if (layout_.block != 0) storedShape_.push_back(ceilDiv(packed, run));
  llvm::append_range(storedShape_, extents);
  storedShape_.push_back(ceilDiv(run, 4));
  storedShape_.emplace_back(4);

  auto longerSide = [&](unsigned rows) {
    ArrayRef<IntExpr> texels = ArrayRef(storedShape_).drop_back();
    return std::max(pointsOf(texels.take_front(rows)), pointsOf(texels.drop_front(rows)));
  };
  for (unsigned rows = 1; rows < storedShape_.size(); ++rows) {
    if (longerSide(rows) < longerSide(rowAxes_)) rowAxes_ = rows;
  }
}

Geometry::Geometry(const Node& node) : Geometry(node.dtype, node.shape, *node.layout) {}

int64_t Geometry::storedElements() const { return static_cast<int64_t>(pointsOf(storedShape_)); }

uint64_t Geometry::byteSize() const {
  if (layout_.storage == Storage::Texture) return llvm::alignTo(imageBytes(), 16);
  const Plane last = planes().back();
  return last.byteOffset + last.byteSize;
}

llvm::SmallVector<Plane, 3> Geometry::planes() const {
  const int64_t elements = std::max<int64_t>(storedElements(), 1);
  llvm::SmallVector<Plane, 3> planes;
  uint64_t offset = 0;
  for (unsigned rest = bitWidth(storedType_); rest != 0; rest -= planes.back().bits) {
    const unsigned bits = std::bit_floor(rest);
    planes.push_back({bits, offset, llvm::alignTo(elements * bits, 128) / 8});
    offset += planes.back().byteSize;
  }
  return planes;
}

int64_t Geometry::imageWidth() const {
  return std::max<int64_t>(pointsOf(ArrayRef(storedShape_).drop_back().drop_front(rowAxes_)), 1);
}

int64_t Geometry::imageHeight() const {
  return std::max<int64_t>(pointsOf(ArrayRef(storedShape_).take_front(rowAxes_)), 1);
}

uint64_t Geometry::imageBytes() const {
  return imageWidth() * imageHeight() * 4 * bitWidth(storedType_) / 8;
}

Indices Geometry::storedIndices(ArrayRef<IntExpr> indices) const {
  Indices stored = indices.vec();
  if (layout_.storage == Storage::Dense) return stored;
  IntExpr packed = 0;
  if (!stored.empty()) {
    packed = stored[layout_.packedAxis];
    stored.erase(stored.begin() + layout_.packedAxis);
  }
  if (layout_.block != 0) {
    stored.insert(stored.begin(), floorDiv(packed, layout_.block));
    packed = mod(packed, layout_.block);
  }
  stored.push_back(floorDiv(packed, 4));
  stored.push_back(mod(packed, 4));
  return stored;
}

std::vector<uint8_t> Geometry::pack(const Tensor& data) const {
  std::vector<uint8_t> bytes(byteSize());
  if (hasPlanes(storedType_)) {
    Tensor elements(DType::I8, {storedElements()});
    packInOrder(data.dtype() == storedType_ ? asBytes(data) : data, elements);
    // Shaders want the sign bit flipped, which would cost them an instruction.
    for (uint8_t& element : elements.mutableBytes()) element ^= 1U << (bitWidth(storedType_) - 1);
    unsigned first = 0;
    for (const Plane& plane : planes()) {
      fillPlane(elements.bytes(), first, plane.bits, &bytes[plane.byteOffset]);
      first += plane.bits;
    }
    return bytes;
  }
  Tensor stored(storedType_, {storedElements()}, bytes.data(), nullptr);
  packInOrder(data, stored);
  if (storedType_ == DType::I4) interleaveNibbles(bytes);
  return bytes;
}

void Geometry::packInOrder(const Tensor& data, Tensor& stored) const {
  if (layout_.storage == Storage::Dense || shape_.empty() || data.elementCount() == 0) {
    return copyRun(data, 0, 1, stored, 0, data.elementCount());
  }
  // Seen as [outer, packed, inner], the data goes to [block, outer, inner, run].
  int64_t packed = shape_[layout_.packedAxis].max();
  auto outer = static_cast<int64_t>(pointsOf(ArrayRef(shape_).take_front(layout_.packedAxis)));
  auto inner = static_cast<int64_t>(pointsOf(ArrayRef(shape_).drop_front(layout_.packedAxis + 1)));
  int64_t run = storedShape_[storedShape_.size() - 2].offset() * 4;
  int64_t position = 0;
  for (int64_t first = 0; first < packed; first += run) {
    for (int64_t o = 0; o < outer; ++o) {
      for (int64_t i = 0; i < inner; ++i, position += run) {
        copyRun(data, (o * packed + first) * inner + i, inner, stored, position,
                std::min(run, packed - first));
      }
    }
  }
}

DType storedTypeOf(const Node& tensor) {
  return storedTypeOf(tensor.dtype, tensor.layout.value_or(Layout()));
}

Layout tightestLayout(const Node& tensor) {
  auto size = [&](unsigned axis) {
    return Geometry(tensor.dtype, tensor.shape, {.packedAxis = axis}).storedElements();
  };
  unsigned best = 0;
  for (unsigned axis = 1; axis < tensor.rank(); ++axis) {
    if (size(axis) <= size(best)) best = axis;
  }
  return {.packedAxis = best};
}

}  // namespace vkc
