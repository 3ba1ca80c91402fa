#include "runtime-lite/src/bundle.h"

#include <algorithm>
#include <cstring>

#include "runtime-lite/src/convert.h"
#include "runtime-lite/src/crc32.h"
#include "runtime-lite/src/validate.h"

namespace vkc::lite {
namespace {

constexpr uint32_t kFormatVersion = 2;
constexpr uint64_t kDataAlignment = 256;
constexpr uint64_t kMaxMetadataBytes = 1 << 30;
constexpr uint32_t kMaxTables = 1 << 24;
constexpr uint32_t kSpirvMagic = 0x07230203;

vkc_status damaged(const char* cause) {
  return fail(VKC_ERROR_INVALID_BUNDLE, "the bundle is damaged (%s); copy or compile it again",
              cause);
}

}  // namespace

vkc_status Bundle::openFile(const char* path) {
  VKC_TRY(path_.allocate(std::strlen(path) + 1));
  std::memcpy(path_.data(), path, path_.size());
  VKC_TRY(blame(file_.open(path)));
  size_ = file_.size();
  return blame(parse());
}

vkc_status Bundle::openMemory(const void* data, size_t size) {
  memory_ = static_cast<const uint8_t*>(data);
  size_ = size;
  return parse();
}

vkc_status Bundle::openDescriptor(int descriptor, uint64_t offset, uint64_t size) {
  VKC_TRY(file_.adopt(descriptor));
  if (offset > file_.size() || size > file_.size() - offset) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the offset and size pass the end of the file");
  }
  fileOffset_ = offset;
  size_ = size;
  return parse();
}

vkc_status Bundle::blame(vkc_status status) const {
  if (status == VKC_OK || path_.size() == 0) return status;
  return fail(status, "%s: %s", path_.data(), lastError());
}

vkc_status Bundle::readAt(uint64_t offset, void* data, size_t size) const {
  if (!memory_) return file_.read(fileOffset_ + offset, data, size);
  std::memcpy(data, memory_ + offset, size);
  return VKC_OK;
}

vkc_status Bundle::read(const vkb::Blob& blob, uint64_t offset, void* data, size_t size) const {
  return readAt(dataOffset_ + blob.offset() + offset, data, size);
}

vkc_status Bundle::readFooter(vkb::Footer& footer) const {
  if (size_ == 0) return fail(VKC_ERROR_INVALID_BUNDLE, "the file is empty");
  char start[8] = {};
  VKC_TRY(readAt(0, start, std::min<uint64_t>(sizeof start, size_)));
  if (!vkb::BundleBufferHasIdentifier(start)) {
    return fail(VKC_ERROR_INVALID_BUNDLE, "not a vkc bundle; `vkc compile` makes one from a model");
  }
  if (size_ >= sizeof footer) VKC_TRY(readAt(size_ - sizeof footer, &footer, sizeof footer));
  const uint32_t identifier = footer.identifier();
  if (std::memcmp(&identifier, vkb::BundleIdentifier(), sizeof identifier) != 0) {
    return fail(VKC_ERROR_INVALID_BUNDLE, "the bundle is truncated; copy or compile it again");
  }
  if (footer.metadata_bytes() > kMaxMetadataBytes) return damaged("its metadata passes 1 GiB");
  if (footer.metadata_bytes() < sizeof start || footer.data_bytes() > size_ ||
      roundUp(footer.metadata_bytes(), kDataAlignment) + footer.data_bytes() + sizeof footer !=
          size_) {
    return damaged("its sections do not add up to its size");
  }
  return VKC_OK;
}

vkc_status Bundle::parse() {
  vkb::Footer footer;
  VKC_TRY(readFooter(footer));
  metadataBytes_ = static_cast<size_t>(footer.metadata_bytes());
  dataOffset_ = roundUp(metadataBytes_, kDataAlignment);
  checksum_ = footer.metadata_crc();

  VKC_TRY(metadata_.allocate(metadataBytes_ / sizeof(uint64_t) + 1));
  VKC_TRY(readAt(0, metadata_.data(), metadataBytes_));
  if (crc32(metadata_.data(), metadataBytes_) != checksum_) {
    return damaged("the checksum of its metadata is wrong");
  }
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(metadata_.data()), metadataBytes_,
                                 /*max_depth=*/16, kMaxTables);
  if (!vkb::VerifyBundleBuffer(verifier)) return damaged("its metadata is malformed");
  if (root().version() > kFormatVersion) {
    return fail(VKC_ERROR_INVALID_BUNDLE,
                "the bundle has format version %u, and this runtime reads up to %u; update it",
                root().version(), kFormatVersion);
  }
  if (const char* fault = findFault(root(), footer.data_bytes())) return damaged(fault);

  VKC_TRY(spirvVersions_.allocate(root().shaders()->size()));
  for (uint32_t i = 0; i < spirvVersions_.size(); ++i) {
    Array<uint32_t> words;
    VKC_TRY(readShader(i, words));
    spirvVersions_[i] = words[1];
  }
  return VKC_OK;
}

vkc_status Bundle::readShader(uint32_t index, Array<uint32_t>& words) const {
  const vkb::Blob& blob = *root().shaders()->Get(index)->spirv();
  VKC_TRY(words.allocate(blob.size() / sizeof(uint32_t)));
  VKC_TRY(read(blob, 0, words.data(), blob.size()));
  if (crc32(words.data(), blob.size()) != blob.crc()) {
    return damaged("the checksum of a shader is wrong");
  }
  return words[0] == kSpirvMagic ? VKC_OK : damaged("a shader is not SPIR-V");
}

vkc_status Bundle::readEntry(const char* key, void* data, size_t capacity, size_t& size) const {
  size = 0;
  for (uint32_t i = 0; i < sizeOf(root().entries()); ++i) {
    const vkb::MetadataEntry& entry = *root().entries()->Get(i);
    if (std::strcmp(entry.key()->c_str(), key) != 0) continue;
    size = static_cast<size_t>(entry.data()->size());
    if (!data) return VKC_OK;
    if (capacity < size) {
      return fail(VKC_ERROR_INVALID_ARGUMENT,
                  "metadata '%s' has %zu bytes, and there is room for %zu", key, size, capacity);
    }
    VKC_TRY(read(*entry.data(), 0, data, size));
    return crc32(data, size) == entry.data()->crc()
               ? VKC_OK
               : damaged("the checksum of its metadata is wrong");
  }
  return fail(VKC_ERROR_INVALID_ARGUMENT, "there is no metadata '%s'", key);
}

vkc_status Bundle::checkBlob(const vkb::Blob* blob, const Array<uint8_t>& scratch) const {
  uint32_t crc = 0;
  for (uint64_t offset = 0; offset < blob->size(); offset += scratch.size()) {
    const size_t size = std::min<uint64_t>(scratch.size(), blob->size() - offset);
    VKC_TRY(read(*blob, offset, scratch.data(), size));
    crc = crc32(scratch.data(), size, crc);
  }
  return crc == blob->crc() ? VKC_OK : damaged("the checksum of a weight is wrong");
}

vkc_status Bundle::checkWeights() const {
  Array<uint8_t> scratch;
  VKC_TRY(scratch.allocate(256 << 10));
  // Programs share their weights, which need not be read once for each.
  Array<const vkb::Blob*> seen;
  VKC_TRY(seen.allocate(1 << 14));
  const auto checkOnce = [&](const vkb::Blob* blob) {
    if (!blob) return VKC_OK;
    const vkb::Blob*& slot = seen[blob->crc() % seen.size()];
    if (slot && std::memcmp(slot, blob, sizeof *blob) == 0) return VKC_OK;
    slot = blob;
    return checkBlob(blob, scratch);
  };
  for (const vkb::Program* program : *root().programs()) {
    for (const vkb::Buffer* buffer : *program->buffers()) {
      for (uint32_t i = 0; i < sizeOf(buffer->uploads()); ++i) {
        VKC_TRY(checkOnce(&buffer->uploads()->Get(i)->data()));
      }
    }
    for (const vkb::Image* image : *program->images()) VKC_TRY(checkOnce(image->data()));
  }
  return VKC_OK;
}

uint64_t maxElements(const vkb::Tensor& tensor) {
  uint64_t count = 1;
  for (const uint32_t extent : *tensor.max_shape()) count *= extent;
  return count;
}

uint32_t gpuElementBytes(const vkb::Tensor& tensor) {
  return tensor.narrow() ? bytesOf(static_cast<vkc_dtype>(tensor.type())) : sizeof(uint32_t);
}

uint64_t boundBytes(const vkb::Tensor& tensor) {
  return roundUp(std::max<uint64_t>(maxElements(tensor), 1) * gpuElementBytes(tensor), 16);
}

uint32_t texelBytes(vkb::ImageFormat format) {
  return format == vkb::ImageFormat::Rgba16Float ? 8 : 16;
}

uint64_t imageBytes(const vkb::Image& image) {
  return uint64_t{image.width()} * image.height() * texelBytes(image.format());
}

}  // namespace vkc::lite
