// vkc opt: runs chosen passes and prints the IR, for lit tests and for looking inside.
#include "compiler/driver/memory_limit.h"
#include "compiler/ir/text/print.h"
#include "compiler/passes/pipeline.h"
#include "tools/vkc/compile_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("opt", "Run passes on a model or on text IR, and print the IR", run);
cl::opt<std::string> inputPath(cl::Positional, cl::Required, cl::desc("<model.fb|file.vkir>"),
                               cl::sub(command));
cl::list<std::string> passNames("passes", cl::CommaSeparated, cl::value_desc("a,b"),
                                cl::desc("The passes to run, or 'all' for the whole pipeline"),
                                cl::sub(command));
cl::opt<int64_t> maxElements("max-elements", cl::init(1024), cl::value_desc("N"),
                             cl::desc("Print larger constants as '...' (default 1024)"),
                             cl::sub(command));
CompileFlags flags(command);

Error run() {
  std::vector<NamedPass> passes;
  for (const std::string& name : passNames) {
    if (name == "all") {
      llvm::append_range(passes, pipeline());
      continue;
    }
    Expected<NamedPass> pass = findPass(name);
    if (!pass) return failUsage(toString(pass.takeError()));
    passes.push_back(*pass);
  }
  Expected<CompileOptions> options = flags.options();
  if (!options) return options.takeError();
  options->instrumentation.verifyEach = true;
  if (options->memoryLimit && !llvm::is_contained(passNames, "all")) {
    return failUsage("--memory-limit needs --passes=all, since memory is planned last");
  }
  const auto plan = [&](const PassOptions& tried) -> Expected<Module> {
    Expected<Module> module = flags.loadModule(inputPath);
    if (!module) return module;
    if (Error error = runPasses(*module, passes, tried, options->instrumentation)) return error;
    return module;
  };
  Expected<Module> module = options->memoryLimit
                                ? planWithin(*options->memoryLimit, options->passes, plan)
                                : plan(options->passes);
  if (!module) return module.takeError();
  printModule(*module, llvm::outs(), maxElements);
  return Error::success();
}

}  // namespace
}  // namespace vkc
