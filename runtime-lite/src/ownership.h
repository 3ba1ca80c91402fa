// Owners of host memory. The standard containers would abort the app when it runs out.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "runtime-lite/src/status.h"

namespace vkc::lite {

/// Elements whose number is fixed once they are allocated.
template <typename T>
class Array {
 public:
  /// Replaces the contents by `size` value-initialised elements.
  [[nodiscard]] vkc_status allocate(uint64_t size) {
    const bool fits = size <= PTRDIFF_MAX / 2 / sizeof(T[1]);
    elements_.reset(fits ? new (std::nothrow) T[static_cast<size_t>(size)]() : nullptr);
    size_ = elements_ ? static_cast<size_t>(size) : 0;
    return elements_ ? VKC_OK : outOfHostMemory();
  }

  size_t size() const { return size_; }
  T* data() const { return elements_.get(); }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](size_t index) const { return elements_[index]; }

 private:
  std::unique_ptr<T[]> elements_;
  size_t size_ = 0;
};

template <typename T, typename... Arguments>
[[nodiscard]] vkc_status make(std::unique_ptr<T>& result, Arguments&&... arguments) {
  result.reset(new (std::nothrow) T(std::forward<Arguments>(arguments)...));
  return result ? VKC_OK : outOfHostMemory();
}

/// A base for objects that the app and its models own together.
template <typename T>
class Shared {
 public:
  struct Release {
    void operator()(T* object) const { object->release(); }
  };
  using Reference = std::unique_ptr<T, Release>;

  Reference retain() {
    ++owners_;
    return Reference(static_cast<T*>(this));
  }

  void release() {
    if (--owners_ == 0) delete static_cast<T*>(this);
  }

 private:
  std::atomic<uint32_t> owners_{1};
};

constexpr uint64_t roundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace vkc::lite
