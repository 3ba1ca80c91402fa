// An open .vkb file. Once it is open, every index and range in its metadata can be relied on.
#pragma once

#include "runtime-lite/src/ownership.h"
#include "runtime-lite/src/platform.h"
#include "schema/bundle_generated.h"

struct vkc_bundle {};

namespace vkc::lite {

class Bundle : public vkc_bundle, public Shared<Bundle> {
 public:
  [[nodiscard]] vkc_status openFile(const char* path);
  [[nodiscard]] vkc_status openMemory(const void* data, size_t size);
  [[nodiscard]] vkc_status openDescriptor(int descriptor, uint64_t offset, uint64_t size);

  const vkb::Bundle& root() const { return *vkb::GetBundle(metadata_.data()); }
  const void* metadata() const { return metadata_.data(); }
  size_t metadataBytes() const { return metadataBytes_; }
  /// Tells bundles apart: it covers the checksums of the shaders and weights too.
  uint32_t checksum() const { return checksum_; }
  /// The version word of a shader's SPIR-V.
  uint32_t spirvVersion(uint32_t shader) const { return spirvVersions_[shader]; }

  /// Copies `size` bytes, from `offset` within `blob`.
  [[nodiscard]] vkc_status read(const vkb::Blob& blob, uint64_t offset, void* data,
                                size_t size) const;
  /// Reads a shader, and compares its checksum.
  [[nodiscard]] vkc_status readShader(uint32_t index, Array<uint32_t>& words) const;
  [[nodiscard]] vkc_status checkWeights() const;
  /// As vkc_bundle_read_metadata.
  [[nodiscard]] vkc_status readEntry(const char* key, void* data, size_t capacity,
                                     size_t& size) const;

  /// Puts the file's path, if it has one, in front of the message of a failure.
  [[nodiscard]] vkc_status blame(vkc_status status) const;

 private:
  vkc_status readAt(uint64_t offset, void* data, size_t size) const;
  vkc_status readFooter(vkb::Footer& footer) const;
  vkc_status parse();
  vkc_status checkBlob(const vkb::Blob* blob, const Array<uint8_t>& scratch) const;

  Array<char> path_;
  File file_;
  /// Null if the bytes are in `file_`, from `fileOffset_` on.
  const uint8_t* memory_ = nullptr;
  uint64_t fileOffset_ = 0;
  uint64_t size_ = 0;
  uint64_t dataOffset_ = 0;
  size_t metadataBytes_ = 0;
  uint32_t checksum_ = 0;
  /// A copy, so that it is aligned and cannot change after it was checked.
  Array<uint64_t> metadata_;
  Array<uint32_t> spirvVersions_;
};

/// The size of a vector that may be absent.
template <typename T>
uint32_t sizeOf(const flatbuffers::Vector<T>* vector) {
  return vector ? vector->size() : 0;
}

/// The elements of an input or output at its largest shape.
uint64_t maxElements(const vkb::Tensor& tensor);
/// The size of one of its elements in the GPU's memory.
uint32_t gpuElementBytes(const vkb::Tensor& tensor);
/// The size of the range that an input or output is bound as.
uint64_t boundBytes(const vkb::Tensor& tensor);
uint32_t texelBytes(vkb::ImageFormat format);
/// Of its texels alone, which a device may pad.
uint64_t imageBytes(const vkb::Image& image);

}  // namespace vkc::lite
