// Parses the command line, runs one subcommand, and turns every outcome into an exit status.

#include <csignal>
#include <cstdlib>
#include <exception>
#include <new>
#include <vector>

#include "compiler/support/shell.h"
#include "llvm/Support/Signals.h"
#include "tools/vkc/command.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

std::string startedAs = "vkc";

std::vector<Command*>& commands() {
  static std::vector<Command*> registered;
  return registered;
}

int report(const llvm::Twine& message, int status) {
  llvm::errs() << "vkc: error: " << message << "\n";
  return status;
}

/// LLVM's handlers would undo `nohup`, and a shell's shielding of its background jobs.
void installHandlersUnlessIgnored(const char* program) {
  std::vector<int> ignored = {SIGINT, SIGTERM};
#ifndef _WIN32
  ignored.push_back(SIGHUP);
#endif
  std::erase_if(ignored, [](int signal) { return std::signal(signal, SIG_DFL) != SIG_IGN; });
  llvm::sys::PrintStackTraceOnErrorSignal(program);
  for (const int signal : ignored) std::signal(signal, SIG_IGN);
}

void exitInsteadOfDying(const char* program) {
  installHandlersUnlessIgnored(program);
  llvm::sys::AddSignalHandler(
      [](void*) {
        std::_Exit(report("a fault in vkc or in the GPU driver; please report it", kFailure));
      },
      nullptr);
  llvm::install_fatal_error_handler([](void*, const char* reason, bool) {
    llvm::sys::RunInterruptHandlers();
    std::_Exit(report(reason, kFailure));
  });
#ifndef _WIN32
  // A closed pipe and a file-size limit then fail the write that meets them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
#endif
}

/// LLVM's libraries register options of their own at the top level.
void hideForeignOptions() {
  for (auto& entry : cl::getRegisteredOptions()) {
    if (entry.second->ArgStr != "help" && entry.second->ArgStr != "version") {
      entry.second->setHiddenFlag(cl::ReallyHidden);
    }
  }
}

int runCommand(const Command& command) {
  try {
    Error error = command.run();
    if (!error) return 0;
    const int status = error.isA<UsageError>() ? kWrongUsage : kFailure;
    return report(toString(std::move(error)), status);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kFailure);
  } catch (const std::exception& exception) {
    return report(exception.what(), kFailure);
  }
}

int runCommandLine(int argc, char** argv) {
  exitInsteadOfDying(argv[0]);
  for (int i = 1; i < argc; ++i) {
    // A flag that is added after "--" would be taken for a file.
    const bool isNeedless =
        llvm::StringRef(argv[i]) == "--" && i + 1 < argc && argv[i + 1][0] != '-';
    if (!isNeedless) startedAs += " " + shellWord(argv[i]);
  }
  hideForeignOptions();
  cl::SetVersionPrinter([](llvm::raw_ostream& out) { out << "vkc " VKC_VERSION "\n"; });

  const llvm::StringRef name = argc > 1 ? argv[1] : "";
  const auto command =
      llvm::find_if(commands(), [&](const Command* each) { return each->getName() == name; });
  if (command == commands().end() && !name.empty() && name.front() != '-') {
    return report("there is no subcommand '" + name + "'; `vkc --help` lists them", kWrongUsage);
  }
  if (!cl::ParseCommandLineOptions(
          argc, argv, "An ahead-of-time compiler from PyTorch graphs to Vulkan\n", &llvm::errs())) {
    return kWrongUsage;
  }
  if (command == commands().end()) {
    return report("a subcommand is needed; `vkc --help` lists them", kWrongUsage);
  }

  const int status = runCommand(**command);
  llvm::outs().flush();
  if (const std::error_code error = llvm::outs().error()) {
    llvm::outs().clear_error();
    if (error == std::errc::broken_pipe) return kFailure;
    return report("cannot write to standard output: " + error.message(), kFailure);
  }
  return status;
}

}  // namespace

char UsageError::ID;

const std::string& commandLine() { return startedAs; }

Command::Command(llvm::StringRef name, llvm::StringRef description, Error (*run)())
    : SubCommand(name, description), run_(run) {
  commands().push_back(this);
}

}  // namespace vkc

int main(int argc, char** argv) { return vkc::runCommandLine(argc, argv); }
