#include "compiler/import/onnx/tensor_reader.h"

#include "compiler/import/onnx/wire.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace vkc::onnx {
namespace {

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

Tensor fromBytes(const Bytes& bytes, const ElementType& type, const Sizes& sizes, StringRef name) {
  const int64_t count = countElements(sizes);
  const uint64_t needed = (count * type.bits + 7) / 8;
  expect(bytes.data.size() >= needed, "the tensor '", name, "' has ", bytes.data.size(),
         " bytes, but its shape needs ", needed);
  if (type.bits == bitWidth(*type.dtype)) return tensorIn(bytes, *type.dtype, sizes);
  Tensor wider(*type.dtype, sizes);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t bit = i * type.bits;
    const uint64_t word =
        type.bits < 8 ? bytes.data[bit / 8] : bytes.number(bit / 8, type.bits / 8);
    const uint64_t field = word >> bit % 8 & llvm::maskTrailingOnes<uint64_t>(type.bits);
    wider.setInteger(
        i, type.isSigned ? llvm::SignExtend64(field, type.bits) : static_cast<int64_t>(field));
  }
  return wider;
}

/// Each integer holds the bits of one element, or a byte of narrower ones.
Bytes bytesOf(const Sizes& integers, const ElementType& type) {
  auto memory = std::make_shared<std::vector<uint8_t>>();
  for (const int64_t integer : integers) {
    for (unsigned bit = 0; bit < type.bits; bit += 8) memory->push_back(integer >> bit);
  }
  return {*memory, memory};
}

Tensor fromReals(const std::vector<double>& reals, DType dtype, const Sizes& sizes,
                 StringRef name) {
  expect(std::ssize(reals) == countElements(sizes) && scalarTypeOf(dtype) == ScalarType::Float,
         "the elements of the tensor '", name, "' do not suit its shape and type");
  Tensor tensor(dtype, sizes);
  for (int64_t i = 0; i < std::ssize(reals); ++i) tensor.set(i, reals[i]);
  return tensor;
}

bool liesIn(StringRef file, StringRef folder) {
  for (StringRef at = path::parent_path(file); !at.empty(); at = path::parent_path(at)) {
    if (at == folder) return true;
  }
  return false;
}

/// With its links followed. Empty if it does not exist.
std::string realPath(const llvm::Twine& given) {
  llvm::SmallString<256> real;
  return fs::real_path(given, real) ? "" : real.str().str();
}

}  // namespace

TensorProto TensorReader::read(StringRef message) {
  TensorProto tensor;
  Sizes sizes;
  Sizes integers;
  std::vector<double> reals;
  StringRef raw;
  std::map<StringRef, StringRef> entries;
  bool isExternal = false;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        field.appendIntegers(sizes);
        break;
      case 2:
        tensor.type = &elementType(field.integer());
        break;
      case 4:
        field.appendFloats(reals);
        break;
      case 5:
      case 7:
      case 11:
        field.appendIntegers(integers);
        break;
      case 8:
        tensor.name = field.bytes();
        break;
      case 9:
        raw = field.bytes();
        break;
      case 10:
        field.appendDoubles(reals);
        break;
      case 13: {
        StringRef key;
        StringRef value;
        for (Fields entry(field.bytes()); entry.next();) {
          if (entry.number() > 2) continue;
          StringRef& text = entry.number() == 1 ? key : value;
          text = entry.bytes();
        }
        entries[key] = value;
        break;
      }
      case 14:
        isExternal = field.integer() == 1;
        break;
      default:
        break;
    }
  }
  const ElementType& type = *tensor.type;
  if (!type.dtype) return tensor;
  if (!reals.empty()) {
    tensor.data = fromReals(reals, *type.dtype, sizes, tensor.name);
    return tensor;
  }
  const Bytes bytes = isExternal    ? external(entries, tensor.name)
                      : raw.empty() ? bytesOf(integers, type)
                                    : Bytes{llvm::arrayRefFromStringRef(raw), file_.owner};
  tensor.data = fromBytes(bytes, type, sizes, tensor.name);
  expect(isExternal || std::ssize(bytes.data) == (tensor.data.elementCount() * type.bits + 7) / 8,
         "the tensor '", tensor.name, "' has more elements than its shape");
  return tensor;
}

Bytes TensorReader::external(const std::map<StringRef, StringRef>& entries, StringRef tensor) {
  const auto location = entries.find("location");
  expect(location != entries.end(), "the external tensor '", tensor, "' names no file");
  Bytes& whole = opened_[location->second];
  if (!whole.owner) whole = open(location->second);

  const auto number = [&](StringRef key, uint64_t value) {
    const auto entry = entries.find(key);
    expect(entry == entries.end() || !entry->second.getAsInteger(10, value), "the ", key,
           " of the external tensor '", tensor, "' is not a number of bytes");
    return value;
  };
  const uint64_t size = whole.data.size();
  const uint64_t offset = number("offset", 0);
  const uint64_t length = number("length", size - std::min(offset, size));
  refuseUnless(offset <= size && length <= size - offset, "its external data '", location->second,
               "' is cut short: it has ", size, " bytes, and the tensor '", tensor, "' takes ",
               length, " from byte ", offset, "; copy it again");
  return whole.slice(offset, length);
}

Bytes TensorReader::open(StringRef location) const {
  const auto requireInside = [&](bool isInside) {
    refuseUnless(isInside, "its external data '", location, "' lies outside the model's folder; ",
                 "vkc reads only files in that folder or below it");
  };
  constexpr path::Style kEitherSlash = path::Style::windows;
  requireInside(!path::has_root_path(location, kEitherSlash) && !location.contains('\0') &&
                std::find(path::begin(location, kEitherSlash), path::end(location), "..") ==
                    path::end(location));
  const std::string folder =
      realPath(path::has_parent_path(path_) ? path::parent_path(path_) : ".");
  const std::string real = realPath(folder + "/" + location);
  refuseUnless(!real.empty(), "its external data '", location,
               "' is missing; put that file beside the model");
  // In a download cache the model is a link as well, into the same store as its data.
  requireInside(liesIn(real, folder) || liesIn(real, path::parent_path(realPath(path_))));
  refuseUnless(fs::is_regular_file(real), "its external data '", location, "' is not a file");

  auto file = llvm::MemoryBuffer::getFile(real, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file) refuse("cannot read its external data '", location, "': ", file.getError().message());
  const std::shared_ptr<llvm::MemoryBuffer> buffer = std::move(*file);
  return {llvm::arrayRefFromStringRef(buffer->getBuffer()), buffer};
}

}  // namespace vkc::onnx
