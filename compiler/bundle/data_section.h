// The blobs of a bundle. Equal ones are stored once, and a weight is packed only as it is written.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/ir/core/geometry.h"
#include "compiler/support/progress.h"

namespace vkc::bundle {

using BlobId = uint32_t;

class DataSection {
 public:
  struct Extent {
    uint64_t offset = 0;
    uint64_t size = 0;
    /// 0 until the section is written.
    uint32_t crc = 0;
  };

  BlobId add(ArrayRef<uint8_t> bytes);
  /// `data` as a tensor of that type and shape is stored under `layout`.
  BlobId add(const Tensor& data, DType dtype, const Shape& shape, const Layout& layout);

  const Extent& operator[](BlobId id) const { return blobs_[id].extent; }
  uint64_t size() const { return size_; }

  void write(llvm::raw_ostream& out, const Progress& progress);

 private:
  struct Blob {
    Tensor source;
    /// Absent for bytes that are written as they are.
    std::optional<Geometry> geometry;
    Extent extent;
  };

  /// `key` tells apart the ways of storing the same bytes.
  BlobId intern(Blob blob, std::vector<int64_t> key);

  std::vector<Blob> blobs_;
  std::multimap<std::vector<int64_t>, BlobId> byKeyAndHash_;
  uint64_t size_ = 0;
};

}  // namespace vkc::bundle
