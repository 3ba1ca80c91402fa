// A subcommand of vkc. Each has a file of its own, which registers it by defining one:
//
//   Error run();
//   Command command("ops", "List the operators that vkc lowers", run);
//   llvm::cl::opt<bool> json("json", llvm::cl::desc("Print JSON"), llvm::cl::sub(command));
#pragma once

#include <string>
#include <utility>

#include "compiler/support/error.h"
#include "llvm/Support/CommandLine.h"

namespace vkc {

class Command : public llvm::cl::SubCommand {
 public:
  /// An error from `run` is printed, and the exit status is 1, or 2 for a UsageError.
  Command(llvm::StringRef name, llvm::StringRef description, Error (*run)());

  Error run() const { return run_(); }

 private:
  Error (*run_)();
};

/// The command that vkc was started with, as a shell would take it.
const std::string& commandLine();

/// A command line that is wrong whatever the files hold.
class UsageError : public llvm::ErrorInfo<UsageError, llvm::StringError> {
 public:
  static char ID;

  explicit UsageError(const std::string& message)
      : ErrorInfo(message, llvm::inconvertibleErrorCode()) {}
};

template <typename... Parts>
Error failUsage(const Parts&... parts) {
  return llvm::make_error<UsageError>(concat(parts...));
}

}  // namespace vkc
