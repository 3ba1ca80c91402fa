#include "runtime-lite/tools/npy.h"

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cstring>
#include <optional>
#include <utility>

#include "runtime-lite/tools/files.h"
#include "runtime-lite/tools/format.h"

namespace vkc::lite {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;
constexpr size_t kMaxHeaderBytes = 1 << 20;
/// By vkc_dtype.
constexpr std::string_view kTypeCodes[] = {"f4", "f2", "f8", "b1", "u1", "i1", "i2", "i4", "i8"};

struct Header {
  std::string_view type;
  std::optional<bool> fortranOrder;
  std::optional<std::vector<int64_t>> shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  bool parse(Header& header) {
    if (!take("{")) return false;
    while (!take("}")) {
      const std::string_view key = string();
      if (!take(":") || !value(key, header)) return false;
      take(",");
    }
    return !header.type.empty() && header.fortranOrder && header.shape;
  }

 private:
  void skipSpace() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size())); }

  bool take(std::string_view token) {
    skipSpace();
    if (rest_.substr(0, token.size()) != token) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  /// Empty if no string comes next.
  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (!quote || end == std::string_view::npos) return {};
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool value(std::string_view key, Header& header) {
    if (key == "descr") return !(header.type = string()).empty();
    if (key == "fortran_order") return *(header.fortranOrder = take("True")) || take("False");
    return key == "shape" && tuple(header.shape.emplace());
  }

  bool tuple(std::vector<int64_t>& extents) {
    if (!take("(")) return false;
    while (!take(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0 || extents.size() == kMaxRank) return false;
      extents.push_back(extent);
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2 wrote its long integers so.
      take(",");
    }
    return true;
  }

  std::string_view rest_;
};

/// numpy's name for a type code such as "u2".
std::string describeType(std::string_view code) {
  const int bytes = code.size() > 1 ? std::atoi(std::string(code.substr(1, 2)).c_str()) : 0;
  for (const char* kind : {"float", "int", "uint", "complex"}) {
    if (bytes > 0 && code[0] == kind[0]) return format("%s%d", kind, bytes * 8);
  }
  return "'" + std::string(code.substr(0, 16)) + "'";
}

void copyFromColumnMajor(const char* source, size_t width, HostTensor& tensor) {
  const std::vector<int64_t>& shape = tensor.shape;
  std::vector<size_t> strides(shape.size(), width);
  for (size_t i = 1; i < shape.size(); ++i) strides[i] = strides[i - 1] * shape[i - 1];
  std::vector<int64_t> index(shape.size());
  size_t from = 0;
  for (size_t to = 0; to < tensor.bytes.size(); to += width) {
    std::memcpy(&tensor.bytes[to], source + from, width);
    for (size_t i = shape.size(); i-- > 0;) {
      from += strides[i];
      if (++index[i] < shape[i]) break;
      from -= strides[i] * std::exchange(index[i], 0);
    }
  }
}

Status checkMagic(std::string_view contents) {
  if (contents.empty()) return invalid("the file is empty");
  if (contents.substr(0, kMagic.size()) == kMagic) return VKC_OK;
  if (contents.substr(0, 2) == "PK") {
    return invalid("a zip archive such as .npz, not a .npy file; write each array with numpy.save");
  }
  return invalid("not a .npy file; write one with numpy.save");
}

/// Leaves `contents` at the array's data.
Status parseHeader(std::string_view& contents, Header& header) {
  VKC_OR_RETURN(checkMagic(contents));
  if (contents.size() < 12) return invalid("the .npy file is truncated");
  const int version = static_cast<uint8_t>(contents[6]);
  if (version < 1 || version > 3) return invalid("the .npy file is of an unknown version");
  uint32_t length = 0;
  const size_t lengthBytes = version == 1 ? 2 : 4;
  std::memcpy(&length, &contents[8], lengthBytes);
  contents.remove_prefix(8 + lengthBytes);
  if (length > contents.size()) return invalid("the .npy file is truncated");
  if (length > kMaxHeaderBytes || !HeaderParser(contents.substr(0, length)).parse(header)) {
    return invalid("the .npy header is malformed, or is not that of an array of numbers");
  }
  contents.remove_prefix(length);
  return VKC_OK;
}

std::string encodeNpy(const HostTensor& tensor) {
  std::string extents;
  for (const int64_t extent : tensor.shape) extents += format("%" PRId64 ", ", extent);
  std::string header = format("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s), }",
                              elementBytes(tensor.dtype) == 1 ? '|' : '<',
                              kTypeCodes[tensor.dtype].data(), extents.c_str());
  // With the ten bytes before it and a newline, the header is a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';
  std::string contents(kMagic);
  contents += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return (contents += header).append(tensor.bytes.begin(), tensor.bytes.end());
}

}  // namespace

size_t elementBytes(vkc_dtype dtype) { return kTypeCodes[dtype][1] - '0'; }

Status parseNpy(std::string_view contents, HostTensor& tensor) {
  Header header;
  VKC_OR_RETURN(parseHeader(contents, header));
  const bool bigEndian = header.type[0] == '>';
  const std::string_view code = header.type.substr(header.type.find_first_of("<>|=") == 0);
  const auto* known = std::find(std::begin(kTypeCodes), std::end(kTypeCodes), code);
  if (known == std::end(kTypeCodes)) {
    return {VKC_ERROR_UNSUPPORTED, "the array has type " + describeType(code)};
  }
  tensor.dtype = static_cast<vkc_dtype>(known - std::begin(kTypeCodes));
  tensor.shape = *header.shape;

  const size_t width = elementBytes(tensor.dtype);
  size_t bytes = std::count(tensor.shape.begin(), tensor.shape.end(), 0) > 0 ? 0 : width;
  for (const int64_t extent : tensor.shape) {
    if (bytes > 0 && static_cast<uint64_t>(extent) > contents.size() / bytes) {
      return invalid("the .npy file is truncated");
    }
    bytes *= extent;
  }
  if (bytes > contents.size()) return invalid("the .npy file is truncated");

  tensor.bytes.assign(contents.begin(), contents.begin() + bytes);
  if (*header.fortranOrder) copyFromColumnMajor(contents.data(), width, tensor);
  for (size_t at = 0; bigEndian && at < bytes; at += width) {
    std::reverse(tensor.bytes.data() + at, tensor.bytes.data() + at + width);
  }
  return VKC_OK;
}

Status readNpy(const std::string& path, HostTensor& tensor) {
  // A large file of another kind is refused before it is read.
  std::string contents;
  VKC_OR_RETURN(readFile(path, contents, kMagic.size()));
  if (contents == kMagic) VKC_OR_RETURN(readFile(path, contents));
  const Status status = parseNpy(contents, tensor);
  return status ? status : Status(status.code(), path + ": " + status.message());
}

Status writeOutputs(const std::string& directory, const std::vector<HostTensor>& outputs) {
  VKC_OR_RETURN(createDirectories(directory));
  for (size_t i = 0; i < outputs.size(); ++i) {
    VKC_OR_RETURN(
        writeFile(format("%s/output%zu.npy", directory.c_str(), i), encodeNpy(outputs[i])));
  }
  return VKC_OK;
}

}  // namespace vkc::lite
