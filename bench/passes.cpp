// How the compiler's time grows with the graph.
//
//   vkc-bench-passes layout N    tag_memory_meta alone, from 1,000 nodes to N
//   vkc-bench-passes compile N   each step of a whole compilation of N operators
#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>

#include "compiler/driver/compile.h"
#include "llvm/Support/Format.h"
#include "tests/support/graph_families.h"

namespace vkc {
namespace {

const llvm::ExitOnError kExitOnError("vkc-bench-passes: ");

double secondsOf(llvm::function_ref<Error()> work) {
  const auto start = std::chrono::steady_clock::now();
  kExitOnError(work());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void timeLayouts(unsigned mostNodes) {
  constexpr int kRepeats = 3;
  for (auto [family, name] : kFamilies) {
    for (unsigned nodes = 1000; nodes <= mostNodes; nodes *= 10) {
      double best = INFINITY;
      for (int repeat = 0; repeat < kRepeats; ++repeat) {
        Module module = graphOf(family, nodes);
        // The pass has one thread, so its processor time is steady on a busy machine too.
        const std::clock_t start = std::clock();
        kExitOnError(tagMemoryMeta(module, {}));
        best = std::min(best, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
      }
      llvm::errs() << llvm::format("%-17s %8u nodes %9.4f s %6.2f us a node\n", name, nodes, best,
                                   best * 1e6 / nodes);
    }
  }
}

void timeCompilation(unsigned nodes) {
  for (const NamedFamily& each : kFamilies) {
    if (each.family == Family::FanOut) continue;
    llvm::errs() << "// " << each.name << '\n';
    auto source = [&]() -> Expected<Module> { return graphOf(each.family, nodes); };
    const CompileOptions options{.instrumentation = {.timePasses = true}};
    reportSeconds("total", secondsOf([&] { return compileToBytes(source, options).takeError(); }));
  }
}

}  // namespace
}  // namespace vkc

int main(int argc, char** argv) {
  const std::vector<llvm::StringRef> words(argv + 1, argv + argc);
  unsigned nodes = 0;
  const bool hasCount = words.size() == 2 && !words[1].getAsInteger(10, nodes);
  if (hasCount && words[0] == "layout") {
    vkc::timeLayouts(nodes);
  } else if (hasCount && words[0] == "compile") {
    vkc::timeCompilation(nodes);
  } else {
    llvm::errs() << "usage: vkc-bench-passes layout|compile NODES\n";
    return 2;
  }
  return 0;
}
