#include "runtime-lite/tools/benchmark.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("bench", "Time a bundle from host input to host output", run);
SessionFlags session(command);
cl::opt<unsigned> runs("runs", cl::desc("Timed runs (default: as many as fit in a second)"),
                       cl::value_desc("count"), cl::sub(command));
cl::opt<bool> poll("poll", cl::desc("Wait by spinning instead of sleeping"), cl::sub(command));
cl::opt<unsigned> budget("budget", cl::desc("Keep each submission within this much GPU time"),
                         cl::value_desc("ms"), cl::sub(command));
cl::opt<bool> json("json", cl::desc("Print JSON"), cl::sub(command));
cl::opt<bool> profile("profile", cl::desc("Time each dispatch too"), cl::sub(command));
cl::opt<lite::ProfileOrder> order(
    "sort", cl::desc("The order of --profile's rows"), cl::sub(command),
    cl::values(clEnumValN(lite::ProfileOrder::Run, "run", "As they run (default)"),
               clEnumValN(lite::ProfileOrder::Time, "time", "The slowest first")));
cl::opt<std::string> trace("trace", cl::desc("Write the dispatches as a trace for Perfetto"),
                           cl::value_desc("file"), cl::sub(command));

Error run() {
  if (order == lite::ProfileOrder::Time && !profile) return failUsage("--sort needs --profile");
  lite::BenchmarkOptions options = {session.options(), runs, profile, trace, order};
  options.session.poll = poll;
  options.session.budgetMs = budget;
  lite::Benchmark result;
  if (Error error = errorOf(lite::runBenchmark(options, result))) return error;
  llvm::outs() << (json ? result.toJson() : result.toText());
  return Error::success();
}

}  // namespace
}  // namespace vkc
