// How the compiler's time grows with the graph.
//
//   vkc-bench-passes layout      tag_memory_meta alone, from 10^3 to 10^6 nodes
//   vkc-bench-passes compile N   each step of a whole compilation of N operators
#include <algorithm>
#include <chrono>
#include <cmath>

#include "compiler/bundle/compile.h"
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

void timeLayouts() {
  constexpr int kRepeats = 3;
  for (auto [family, name] : kFamilies) {
    for (unsigned nodes = 1000; nodes <= 1000000; nodes *= 10) {
      double best = INFINITY;
      for (int repeat = 0; repeat < kRepeats; ++repeat) {
        Module module = graphOf(family, nodes);
        best = std::min(best, secondsOf([&] { return tagMemoryMeta(module, {}); }));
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
  if (words.size() == 1 && words[0] == "layout") {
    vkc::timeLayouts();
  } else if (words.size() == 2 && words[0] == "compile" && !words[1].getAsInteger(10, nodes)) {
    vkc::timeCompilation(nodes);
  } else {
    llvm::errs() << "usage: vkc-bench-passes layout | compile N\n";
    return 2;
  }
  return 0;
}
