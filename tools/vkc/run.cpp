#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("run", "Run a bundle on this machine's GPU", run);
SessionFlags session(command);
cl::opt<std::string> directory("o", cl::Required, cl::desc("Where to write output0.npy and so on"),
                               cl::value_desc("directory"), cl::sub(command));

Error run() { return errorOf(lite::runToFiles(session.options(), directory)); }

}  // namespace
}  // namespace vkc
