// A growing array. std::vector would abort the app when memory runs out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runtime-lite/chat/status.h"

namespace vkc::chat {

template <typename T>
class List {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  List() = default;
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  ~List() { std::free(items_); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  T& operator[](size_t index) const { return items_[index]; }
  T& back() const { return items_[size_ - 1]; }

  /// New items have no value yet.
  [[nodiscard]] vkc_status resize(size_t size) {
    if (size > capacity_) {
      if (size > PTRDIFF_MAX / 2 / sizeof(T)) return outOfMemory();
      const size_t capacity = std::max({size, 2 * capacity_, size_t{16}});
      void* grown = std::realloc(items_, capacity * sizeof(T));
      if (!grown) return outOfMemory();
      items_ = static_cast<T*>(grown);
      capacity_ = capacity;
    }
    size_ = size;
    return VKC_OK;
  }

  /// `items` must lie outside the list.
  [[nodiscard]] vkc_status append(const T* items, size_t count) {
    VKC_CHAT_TRY(resize(size_ + count));
    std::copy_n(items, count, end() - count);
    return VKC_OK;
  }

  [[nodiscard]] vkc_status push(T item) { return append(&item, 1); }
  void truncate(size_t size) { size_ = std::min(size_, size); }

  void erase(size_t first, size_t count) {
    std::copy(begin() + first + count, end(), begin() + first);
    size_ -= count;
  }

  void swap(List& other) {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

using Tokens = List<int32_t>;

struct Text : List<char> {
  std::string_view view() const { return {begin(), size()}; }
  [[nodiscard]] vkc_status add(std::string_view text) { return append(text.data(), text.size()); }
};

}  // namespace vkc::chat
