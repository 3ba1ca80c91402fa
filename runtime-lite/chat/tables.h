// Reading schema/chat.fbs. Opening checks only the FlatBuffer's structure, which takes no time for
// a list of numbers, so every index that comes from the tables is checked where it is used.
#pragma once

#include <cstring>
#include <optional>
#include <string_view>

#include "schema/chat_generated.h"

namespace vkc::chat {

inline std::string_view viewOf(const flatbuffers::String* text) {
  return text ? std::string_view(text->c_str(), text->size()) : std::string_view();
}

/// 0 if `index` is out of range.
template <typename T>
T itemAt(const flatbuffers::Vector<T>* list, uint64_t index) {
  T item = 0;
  // The verifier does not see to the alignment of 64-bit items.
  if (index < list->size()) std::memcpy(&item, list->Data() + index * sizeof item, sizeof item);
  return item;
}

/// The first index from `first` up to `end` at which `isBefore` is false, by bisection.
template <typename IsBefore>
uint32_t firstNot(uint32_t first, uint32_t end, const IsBefore& isBefore) {
  while (first < end) {
    const uint32_t middle = first + (end - first) / 2;
    if (isBefore(middle)) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

/// What the schema calls a map.
class Map {
 public:
  explicit Map(const flatbuffers::Vector<uint64_t>* entries) : entries_(entries) {}

  std::optional<uint32_t> find(uint64_t key) const {
    const uint32_t index = indexOf(key);
    if (index == entries_->size() || itemAt(entries_, index) >> kBits != key) return std::nullopt;
    return valueAt(index);
  }

  std::optional<uint32_t> find(uint64_t first, uint32_t second) const {
    return find(first << kBits | second);
  }

  /// The value of the least key that is not below `key`.
  uint32_t ceiling(uint64_t key) const { return valueAt(indexOf(key)); }

 private:
  static constexpr int kBits = 21;

  uint32_t indexOf(uint64_t key) const {
    return firstNot(0, entries_->size(),
                    [&](uint32_t i) { return itemAt(entries_, i) >> kBits < key; });
  }

  uint32_t valueAt(uint32_t index) const { return itemAt(entries_, index) & ((1 << kBits) - 1); }

  const flatbuffers::Vector<uint64_t>* entries_;
};

}  // namespace vkc::chat
