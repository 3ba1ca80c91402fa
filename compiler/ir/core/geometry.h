// Where each element of a tensor lies under a layout. Shaders and the weight packer both ask here.
#pragma once

#include <vector>

#include "compiler/ir/core/node.h"
#include "llvm/ADT/SmallVector.h"

namespace vkc {

/// Some bits of every element of a tensor. Each word holds the vectors that fit: its byte i has
/// lane i of each, the first lowest. So a shift and a mask turn any of them into four bytes.
struct Plane {
  unsigned bits = 0;
  /// Where the plane lies in the tensor's memory. Both are multiples of 16.
  uint64_t byteOffset = 0;
  uint64_t byteSize = 0;
};

class Geometry {
 public:
  Geometry(DType dtype, Shape shape, Layout layout);
  /// The node must have a layout.
  explicit Geometry(const Node& node);

  /// F32, F16 or I32. A buffer may also hold I8, and a constant in one BF16 or I3 to I7.
  DType storedType() const { return storedType_; }
  /// The stored elements, padding included, at the largest shape.
  int64_t storedElements() const;
  /// A multiple of 16, and never 0.
  uint64_t byteSize() const;
  /// For a buffer. An element of 3, 5, 6 or 7 bits has its lowest four in one plane, the next two
  /// in another, and one in a third, as far as it needs them. Any other type has one plane.
  llvm::SmallVector<Plane, 3> planes() const;
  /// A texture's width and height, as near to a square as the axes allow.
  int64_t imageWidth() const;
  int64_t imageHeight() const;
  /// The bytes of exactly those texels.
  uint64_t imageBytes() const;

  /// The extents in memory order, slowest first. But for Dense, the last is the vector's 4 lanes.
  const Shape& storedShape() const { return storedShape_; }
  /// An element's position along each of those extents.
  Indices storedIndices(ArrayRef<IntExpr> indices) const;
  /// How many of those extents make up a texture's rows; the rest but the last make up its columns.
  unsigned rowAxes() const { return rowAxes_; }

  /// The bytes of `data` in this layout and the stored type, with zeros for padding. A float that
  /// is finite stays finite.
  std::vector<uint8_t> pack(const Tensor& data) const;

 private:
  void packInOrder(const Tensor& data, Tensor& stored) const;

  Shape shape_;
  Layout layout_;
  DType storedType_;
  Shape storedShape_;
  unsigned rowAxes_ = 0;
};

/// As Geometry has it. A constant that has no layout yet will be in a buffer.
DType storedTypeOf(const Node& tensor);

/// The buffer layout that pads least, and of those the one along the last axis.
Layout tightestLayout(const Node& tensor);

}  // namespace vkc
