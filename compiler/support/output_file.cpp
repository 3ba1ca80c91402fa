#include "compiler/support/output_file.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

namespace vkc {
namespace {

namespace fs = llvm::sys::fs;
using Writer = llvm::function_ref<Error(llvm::raw_pwrite_stream&)>;

Error cannotWrite(llvm::StringRef path, std::error_code code) {
  return code ? fail("cannot write ", path, ": ", code.message()) : Error::success();
}

std::error_code close(llvm::raw_fd_ostream& out) {
  out.close();
  const std::error_code code = out.error();
  out.clear_error();
  return code;
}

Error writeToDevice(llvm::StringRef path, Writer write) {
  int descriptor = -1;
  if (const auto code = fs::openFileForWrite(path, descriptor, fs::CD_OpenExisting))
    return cannotWrite(path, code);
  llvm::raw_fd_ostream out(descriptor, true);
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream buffer(bytes);
  if (Error error = write(buffer)) return error;
  out << bytes;
  return cannotWrite(path, close(out));
}

}  // namespace

Error replaceFile(llvm::StringRef path, Writer write) {
  if (fs::exists(path) && !fs::is_regular_file(path)) return writeToDevice(path, write);
  llvm::SmallString<128> destination;
  if (fs::real_path(path, destination)) destination = path;

  // createUniqueFile would also replace each % in the folder's name.
  llvm::SmallString<128> temporary = llvm::sys::path::parent_path(destination), name;
  fs::createUniquePath(".vkc-%%%%%%%%%%%%.tmp", name, false);
  llvm::sys::path::append(temporary, name);
  // Before the file exists, or a signal in between would leave it behind.
  llvm::sys::RemoveFileOnSignal(temporary);
  const auto forget = llvm::make_scope_exit([&] { llvm::sys::DontRemoveFileOnSignal(temporary); });
  std::error_code code;
  llvm::raw_fd_ostream out(temporary, code, fs::CD_CreateNew);
  if (code) return cannotWrite(path, code);
  const auto cleanUp = llvm::make_scope_exit([&] {
    out.flush();
    out.clear_error();
    std::ignore = fs::remove(temporary);
  });

  if (Error error = write(out)) return error;
  code = close(out);
  return cannotWrite(path, code ? code : fs::rename(temporary, destination));
}

Error checkWritable(llvm::StringRef path) {
  if (fs::is_directory(path))
    return cannotWrite(path, std::make_error_code(std::errc::is_a_directory));
  const llvm::StringRef folder = llvm::sys::path::parent_path(path);
  if (fs::exists(path)) return Error::success();
  return cannotWrite(path, fs::access(folder.empty() ? "." : folder, fs::AccessMode::Write));
}

}  // namespace vkc
