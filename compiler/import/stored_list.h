// Reads the vectors of a FlatBuffer. The verifier checks the alignment of a vector's length, which
// is too little for items of 64 bits, so numbers and structs are copied out.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <type_traits>
#include <vector>

namespace vkc {

/// A number or a struct by value, a table or a string by pointer.
template <typename T>
auto itemAt(const flatbuffers::Vector<T>& list, size_t index) {
  if constexpr (std::is_arithmetic_v<T> || std::is_pointer_v<T>) {
    std::remove_const_t<std::remove_pointer_t<T>> item;
    std::memcpy(&item, list.Data() + index * sizeof item, sizeof item);
    return item;
  } else {
    return list.Get(index);
  }
}

/// A list that the file may have left out.
template <typename T>
auto itemsOf(const flatbuffers::Vector<T>* list) {
  std::vector<decltype(itemAt(*list, 0))> items;
  for (unsigned i = 0; list != nullptr && i < list->size(); ++i) items.push_back(itemAt(*list, i));
  return items;
}

}  // namespace vkc
