// All that differs between operating systems: files and threads. Paths are UTF-8.
#pragma once

#include <cstdint>

#include "runtime-lite/src/status.h"

namespace vkc::lite {

/// A file that any thread may read. It is not mapped, because then a file that shrank or a failing
/// disk would raise a signal in the app.
class File {
 public:
  File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] vkc_status open(const char* path);
  /// Takes a duplicate of `descriptor`.
  [[nodiscard]] vkc_status adopt(int descriptor);

  uint64_t size() const { return size_; }
  [[nodiscard]] vkc_status read(uint64_t offset, void* data, size_t size) const;

 private:
  vkc_status measure();

  int descriptor_ = -1;
  uint64_t size_ = 0;
};

/// Gives `path` the new contents whole, or leaves it as it was.
[[nodiscard]] vkc_status replaceFile(const char* path, const void* data, size_t size);
/// Replaces `to` if it exists.
bool renameFile(const char* from, const char* to);
void removeFile(const char* path);

/// Threads that each call one function, and are joined on destruction. Fewer may start than were
/// asked for, or none, so the caller must take a share of the work too.
class Workers {
 public:
  Workers(uint32_t wanted, void (*work)(void*), void* argument);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

 private:
  static constexpr uint32_t kMost = 15;

  void (*work_)(void*);
  void* argument_;
  uintptr_t threads_[kMost] = {};
  uint32_t count_ = 0;
};

}  // namespace vkc::lite
