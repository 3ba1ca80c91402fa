#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("run", "Run a bundle on this machine's GPU", run);
SessionFlags session(command);
cl::opt<std::string> directory("o", cl::Required, cl::desc("Where to write output0.npy and so on"),
                               cl::value_desc("directory"), cl::sub(command));
cl::opt<uint64_t> seed("seed", cl::desc("Where the model's random numbers start (default: 0)"),
                       cl::value_desc("N"), cl::sub(command));

Error run() {
  lite::SessionOptions options = session.options();
  if (seed.getNumOccurrences() > 0) options.seed = seed;
  return errorOf(lite::runToFiles(options, directory));
}

}  // namespace
}  // namespace vkc
