#include "compiler/bundle/data_section.h"

#include "compiler/support/parallel.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/xxhash.h"

namespace vkc::bundle {
namespace {

constexpr uint64_t kBlobAlignment = 16;
/// How much is packed in parallel, and so held in memory, before it is written.
constexpr uint64_t kBatchBytes = 64 << 20;

}  // namespace

BlobId DataSection::add(ArrayRef<uint8_t> bytes) {
  Tensor copy(DType::U8, {static_cast<int64_t>(bytes.size())});
  llvm::copy(bytes, copy.mutableBytes().begin());
  return intern({copy, std::nullopt, {.size = bytes.size()}}, {});
}

BlobId DataSection::add(const Tensor& data, DType dtype, const Shape& shape, const Layout& layout) {
  const Geometry geometry(dtype, shape, layout);
  std::vector<int64_t> key = maxExtents(shape);
  key.insert(key.end(),
             {static_cast<int64_t>(data.dtype()), static_cast<int64_t>(geometry.storedType()),
              static_cast<int64_t>(layout.storage), layout.packedAxis, layout.block});
  const uint64_t size =
      layout.storage == Storage::Texture ? geometry.imageBytes() : geometry.byteSize();
  return intern({data, geometry, {.size = size}}, std::move(key));
}

BlobId DataSection::intern(Blob blob, std::vector<int64_t> key) {
  const ArrayRef<uint8_t> bytes = blob.source.bytes();
  key.push_back(static_cast<int64_t>(llvm::xxHash64(bytes)));
  for (const auto& [same, id] : llvm::make_range(byKeyAndHash_.equal_range(key))) {
    const ArrayRef<uint8_t> known = blobs_[id].source.bytes();
    if (known.data() == bytes.data() || known == bytes) return id;
  }
  blob.extent.offset = size_;
  size_ += llvm::alignTo(blob.extent.size, kBlobAlignment);
  blobs_.push_back(std::move(blob));
  return byKeyAndHash_.emplace(std::move(key), blobs_.size() - 1)->second;
}

void DataSection::write(llvm::raw_ostream& out, const Progress& progress) {
  for (llvm::MutableArrayRef<Blob> rest = blobs_; !rest.empty();) {
    const uint64_t start = rest.front().extent.offset;
    progress("writing the bundle", start, size_);
    const auto batch =
        rest.take_while([&](const Blob& blob) { return blob.extent.offset < start + kBatchBytes; });
    rest = rest.drop_front(batch.size());

    std::vector<std::vector<uint8_t>> packed(batch.size());
    parallelFor(batch.size(), [&](size_t i) {
      Blob& blob = batch[i];
      packed[i] = blob.geometry ? blob.geometry->pack(blob.source) : blob.source.bytes().vec();
      packed[i].resize(blob.extent.size);
      blob.extent.crc = llvm::crc32(packed[i]);
    });
    for (const std::vector<uint8_t>& bytes : packed) {
      out << llvm::toStringRef(bytes);
      out.write_zeros(llvm::alignTo(bytes.size(), kBlobAlignment) - bytes.size());
    }
  }
}

}  // namespace vkc::bundle
