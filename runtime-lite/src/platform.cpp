#include "runtime-lite/src/platform.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <thread>

#include "runtime-lite/src/ownership.h"

#ifdef _WIN32
#define NOMINMAX
#include <io.h>
#include <process.h>
#include <windows.h>
#else
#include <pthread.h>
#include <unistd.h>
#endif

namespace vkc::lite {
namespace {

#ifdef _WIN32

struct WidePath {
  explicit WidePath(const char* path) { MultiByteToWideChar(CP_UTF8, 0, path, -1, text, 4096); }
  wchar_t text[4097] = {};
};

using FileStatus = struct _stat64;
int statusOf(int descriptor, FileStatus* status) { return _fstat64(descriptor, status); }
int duplicate(int descriptor) { return _dup(descriptor); }

int openFile(const char* path, int flags) {
  return _wopen(WidePath(path).text, flags | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
}

int64_t readAt(int descriptor, void* data, uint32_t size, uint64_t offset) {
  OVERLAPPED position = {};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  auto* handle = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
  if (ReadFile(handle, data, size, &count, &position)) return count;
  errno = EIO;
  return -1;
}

#else

using FileStatus = struct stat;
int statusOf(int descriptor, FileStatus* status) { return fstat(descriptor, status); }
int duplicate(int descriptor) { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); }

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
int openFile(const char* path, int flags) {
  return ::open(path, flags | O_CLOEXEC | O_NONBLOCK, 0666);
}

int64_t readAt(int descriptor, void* data, uint32_t size, uint64_t offset) {
  return pread(descriptor, data, size, static_cast<off_t>(offset));
}

#endif

constexpr size_t kLargestTransfer = 1 << 30;

vkc_status systemFailure(const char* action) {
  return fail(VKC_ERROR_IO, "cannot %s the file: %s", action, std::strerror(errno));
}

vkc_status writeAll(int descriptor, const char* bytes, size_t size) {
  while (size > 0) {
    const auto count = write(descriptor, bytes, std::min(size, kLargestTransfer));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return systemFailure("write");
    bytes += count;
    size -= count;
  }
  return VKC_OK;
}

}  // namespace

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

vkc_status File::open(const char* path) {
  descriptor_ = openFile(path, O_RDONLY);
  return measure();
}

vkc_status File::adopt(int descriptor) {
  descriptor_ = duplicate(descriptor);
  return measure();
}

vkc_status File::measure() {
  FileStatus status = {};
  if (descriptor_ < 0 || statusOf(descriptor_, &status) != 0) return systemFailure("open");
  if ((status.st_mode & S_IFMT) != S_IFREG) return fail(VKC_ERROR_IO, "not a regular file");
  size_ = status.st_size;
  return VKC_OK;
}

vkc_status File::read(uint64_t offset, void* data, size_t size) const {
  auto* bytes = static_cast<char*>(data);
  while (size > 0) {
    const int64_t count = readAt(descriptor_, bytes, std::min(size, kLargestTransfer), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return systemFailure("read");
    if (count == 0) return fail(VKC_ERROR_IO, "the file has shrunk since it was opened");
    bytes += count;
    offset += count;
    size -= count;
  }
  return VKC_OK;
}

vkc_status replaceFile(const char* path, const void* data, size_t size) {
  static std::atomic<unsigned> serial{0};
  Array<char> temporary;
  VKC_TRY(temporary.allocate(std::strlen(path) + 32));
  std::snprintf(temporary.data(), temporary.size(), "%s.%d.%u", path, getpid(), serial++);

  const int descriptor = openFile(temporary.data(), O_WRONLY | O_CREAT | O_TRUNC);
  if (descriptor < 0) return systemFailure("create");
  vkc_status status = writeAll(descriptor, static_cast<const char*>(data), size);
  if (close(descriptor) != 0) status = systemFailure("write");
  if (status == VKC_OK && !renameFile(temporary.data(), path)) status = systemFailure("replace");
  if (status != VKC_OK) removeFile(temporary.data());
  return status;
}

#ifdef _WIN32

bool renameFile(const char* from, const char* to) {
  return MoveFileExW(WidePath(from).text, WidePath(to).text, MOVEFILE_REPLACE_EXISTING) != 0;
}

void removeFile(const char* path) { _wunlink(WidePath(path).text); }

#else

bool renameFile(const char* from, const char* to) { return std::rename(from, to) == 0; }

void removeFile(const char* path) { unlink(path); }

#endif

// std::thread would abort the app where a thread cannot be started.
Workers::Workers(uint32_t wanted, void (*work)(void*), void* argument)
    : work_(work), argument_(argument) {
  const uint32_t otherCores = std::max(std::thread::hardware_concurrency(), 1U) - 1;
  // Shader compilers recurse deeply, and a thread's default stack may be half a megabyte.
  constexpr unsigned kStackBytes = 8 << 20;
  for (wanted = std::min({wanted, otherCores, kMost}); count_ < wanted; ++count_) {
#ifdef _WIN32
    const auto start = [](void* self) -> unsigned {
      static_cast<Workers*>(self)->work_(static_cast<Workers*>(self)->argument_);
      return 0;
    };
    threads_[count_] = _beginthreadex(nullptr, kStackBytes, start, this,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
    if (threads_[count_] == 0) break;
#else
    static_assert(sizeof(pthread_t) <= sizeof(uintptr_t));
    const auto start = [](void* self) -> void* {
      static_cast<Workers*>(self)->work_(static_cast<Workers*>(self)->argument_);
      return nullptr;
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_t thread;
    const int error = pthread_create(&thread, &attributes, start, this);
    pthread_attr_destroy(&attributes);
    if (error != 0) break;
    std::memcpy(&threads_[count_], &thread, sizeof thread);
#endif
  }
}

Workers::~Workers() {
  for (uint32_t i = 0; i < count_; ++i) {
#ifdef _WIN32
    WaitForSingleObject(reinterpret_cast<HANDLE>(threads_[i]), INFINITE);
    CloseHandle(reinterpret_cast<HANDLE>(threads_[i]));
#else
    pthread_t thread;
    std::memcpy(&thread, &threads_[i], sizeof thread);
    pthread_join(thread, nullptr);
#endif
  }
}

}  // namespace vkc::lite
