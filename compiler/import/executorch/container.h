// The framing of ExecuTorch's files: a FlatBuffer, and segments of raw bytes after it.
#pragma once

#include <map>
#include <string>

#include "compiler/import/aten_graph.h"
#include "compiler/import/bytes.h"
#include "compiler/import/stored_list.h"
#include "schema/executorch_generated.h"

namespace vkc::executorch {

/// The verifier lets a union name a table that is not there.
template <typename T>
const T& present(const T* table) {
  expect(table != nullptr, "a part is missing or of the wrong kind");
  return *table;
}

template <typename Root>
const Root& verifiedRoot(const Bytes& bytes, const char* identifier) {
  constexpr unsigned kMaxDepth = 64;
  const size_t size = std::min<size_t>(bytes.data.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(bytes.data.data(), size, kMaxDepth, size);
  expect(reinterpret_cast<uintptr_t>(bytes.data.data()) % alignof(uint64_t) == 0 &&
             bytes.hasTag(4, identifier) && verifier.VerifyBuffer<Root>(nullptr),
         "its ", identifier, " tables do not hold together");
  return *flatbuffers::GetRoot<Root>(bytes.data.data());
}

/// The literal that a value of either kind of graph holds. None if it is of any other kind.
template <typename Value>
aten::Argument literalIn(const Value& value) {
  using aten::Argument;
  if (const auto* x = value.content_as_Int()) return {Argument::Int, x->value()};
  if (const auto* x = value.content_as_Bool()) return {Argument::Bool, x->value()};
  if (const auto* x = value.content_as_Real()) return {Argument::Float, 0, x->value()};
  if (const auto* x = value.content_as_Text()) {
    return {Argument::String, 0, 0, flatbuffers::GetString(x->value())};
  }
  Argument list{Argument::List};
  if (const auto* x = value.content_as_Reals()) {
    for (const double item : itemsOf(x->items())) list.items.push_back({Argument::Float, 0, item});
    return list;
  }
  if (const auto* x = value.content_as_Bools()) {
    for (const bool item : itemsOf(x->items())) list.items.push_back({Argument::Bool, item});
    return list;
  }
  expect(value.content() != nullptr, "a value is empty");
  return {};
}

/// Weights by name, from a program and from its .ptd files.
class NamedData {
 public:
  /// Reads the .ptd files.
  explicit NamedData(ArrayRef<std::string> paths);

  void add(const std::vector<const et::NamedSegment*>& names, const std::vector<Bytes>& segments);
  /// Refuses a name that no file has.
  Bytes find(const std::string& key) const;

 private:
  std::map<std::string, Bytes> entries_;
  bool hasFiles_;
};

/// A .pte file.
class ProgramFile {
 public:
  ProgramFile(const Bytes& file, NamedData data);

  const et::Program& root() const { return root_; }
  const NamedData& namedData() const { return data_; }
  Bytes blobOf(const et::Delegate& delegate) const;
  /// The value of a constant, or the first value of a mutable tensor, in row-major order. It is
  /// false if the file holds none.
  Tensor dataOf(const et::Tensor& tensor, DType dtype) const;

 private:
  Bytes inlineBytes(const flatbuffers::Vector<flatbuffers::Offset<et::Buffer>>* buffers,
                    uint64_t index) const;
  Bytes storageOf(const et::Tensor& tensor) const;

  Bytes file_;
  const et::Program& root_;
  std::vector<Bytes> segments_;
  NamedData data_;
};

template <typename Tensor>
Sizes sizesOf(const Tensor& tensor) {
  const auto items = itemsOf(tensor.sizes());
  Sizes sizes(items.begin(), items.end());
  countElements(sizes);
  return sizes;
}

}  // namespace vkc::executorch
