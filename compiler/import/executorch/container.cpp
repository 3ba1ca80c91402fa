#include "compiler/import/executorch/container.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

namespace vkc::executorch {
namespace {

// The extended header lies inside the FlatBuffer, just after its identifier.
constexpr uint64_t kHeader = 8;
constexpr uint64_t kProgramSegmentBase = 24;
constexpr uint64_t kDataSegmentBase = 32;

template <typename Root>
std::vector<Bytes> segmentsOf(const Root& root, const Bytes& file, uint64_t base) {
  std::vector<Bytes> segments;
  for (const et::Segment* segment : itemsOf(root.segments())) {
    segments.push_back(
        segment->size() == 0 ? Bytes() : file.from(base).slice(segment->offset(), segment->size()));
  }
  return segments;
}

void addDataFile(NamedData& data, const std::string& path) {
  auto opened =
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!opened) refuse("cannot read it: ", opened.getError().message());
  const std::shared_ptr<llvm::MemoryBuffer> owner = std::move(*opened);
  const Bytes file{llvm::arrayRefFromStringRef(owner->getBuffer()), owner};
  refuseUnless(file.hasTag(4, "FT01") && file.hasTag(kHeader, "FH01"),
               "this is not a .ptd file; give those that were exported with the model");
  const auto& root = verifiedRoot<et::DataFile>(file, "FT01");
  data.add(itemsOf(root.named()), segmentsOf(root, file, file.number(kDataSegmentBase, 8)));
}

template <typename T>
auto listed(const flatbuffers::Vector<T>* list, uint64_t index, llvm::StringRef what) {
  expect(list != nullptr && index < list->size(), what, " is missing");
  return itemAt(*list, index);
}

bool isExternal(const et::Tensor& tensor) {
  return tensor.source() != nullptr && tensor.source()->external();
}

}  // namespace

NamedData::NamedData(ArrayRef<std::string> paths) : hasFiles_(!paths.empty()) {
  for (const std::string& path : paths) {
    try {
      addDataFile(*this, path);
    } catch (const lowering::Refusal& refusal) {
      refuse("--data ", path, ": ", refusal.what());
    }
  }
}

void NamedData::add(const std::vector<const et::NamedSegment*>& names,
                    const std::vector<Bytes>& segments) {
  for (const et::NamedSegment* name : names) {
    const Bytes& bytes = entry(segments, name->segment(), "a segment");
    const auto [known, isNew] = entries_.emplace(name->key()->str(), bytes);
    refuseUnless(isNew || known->second.data == bytes.data, "two files hold different weights as '",
                 known->first, "'; give only the .ptd files that were exported with the model");
  }
}

Bytes NamedData::find(const std::string& key) const {
  const auto found = entries_.find(key);
  if (found != entries_.end()) return found->second;
  refuse("the weight '", key, "' is ",
         hasFiles_ ? "in none of the files given" : "stored outside this file",
         "; pass each .ptd file that was exported with the model as --data FILE");
}

ProgramFile::ProgramFile(const Bytes& file, NamedData data)
    : file_(file), root_(verifiedRoot<et::Program>(file, "ET12")), data_(std::move(data)) {
  refuseUnless(root_.version() == 0, "this is version ", root_.version(),
               " of ExecuTorch's format, and vkc reads version 0; upgrade vkc");
  const uint64_t base =
      file.hasTag(kHeader, "eh00") ? file.number(kProgramSegmentBase, 8) : file.data.size();
  segments_ = segmentsOf(root_, file, base);
  data_.add(itemsOf(root_.named()), segments_);
}

Bytes ProgramFile::inlineBytes(const flatbuffers::Vector<flatbuffers::Offset<et::Buffer>>* buffers,
                               uint64_t index) const {
  const auto& bytes = present(listed(buffers, index, "a buffer")->bytes());
  return {{bytes.data(), bytes.size()}, file_.owner};
}

Bytes ProgramFile::blobOf(const et::Delegate& delegate) const {
  const uint32_t index = delegate.blob()->index();
  return delegate.blob()->in_segment() ? entry(segments_, index, "a segment")
                                       : inlineBytes(root_.inline_blobs(), index);
}

Bytes ProgramFile::storageOf(const et::Tensor& tensor) const {
  if (isExternal(tensor)) return data_.find(present(tensor.source()->name()).str());
  const et::PackedTensors* packed = root_.constants();
  if (tensor.address() != nullptr) {
    const uint64_t index = tensor.source() != nullptr ? tensor.source()->initial_states() : 0;
    packed = listed(root_.initial_states(), index, "a buffer's first value");
  } else if (flatbuffers::VectorLength(root_.inline_constants()) > 1) {
    return inlineBytes(root_.inline_constants(), tensor.data());
  }
  return entry(segments_, present(packed).segment(), "a segment")
      .from(listed(packed->offsets(), tensor.data(), "a constant"));
}

Tensor ProgramFile::dataOf(const et::Tensor& tensor, DType dtype) const {
  const Sizes sizes = sizesOf(tensor);
  if (countElements(sizes) == 0) return {dtype, sizes};
  if (tensor.data() == 0 && !isExternal(tensor)) return {};
  expect(tensor.storage_offset() == 0, "a constant has an offset");
  const Bytes storage = storageOf(tensor);
  Tensor stored = tensorIn(storage, dtype, sizes);
  refuseUnless(!isExternal(tensor) || storage.data.size() == stored.bytes().size(),
               "a weight in the .ptd file has another size than the model needs; give the files ",
               "that were exported with it");

  const auto order = itemsOf(tensor.dim_order());
  if (llvm::is_sorted(order)) return stored;
  Sizes strides(sizes.size());
  int64_t stride = 1;
  for (const uint8_t axis : llvm::reverse(order)) {
    expect(entry(strides, axis, "a dimension") == 0, "a dimension is repeated");
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  return strided(stored, sizes, strides);
}

}  // namespace vkc::executorch
