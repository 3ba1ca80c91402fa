// Running passes: one by name, or all of them in order.
#pragma once

#include <string>
#include <vector>

#include "compiler/passes/passes.h"

namespace vkc {

struct NamedPass {
  llvm::StringRef name;
  Pass run;
};

/// What is done around each pass. Reports go to stderr.
struct Instrumentation {
  /// Prints a line for each pass: its name, then its seconds.
  bool timePasses = false;
  /// The passes after which the IR is printed; "all" stands for every one.
  std::vector<std::string> printAfter;
  /// Runs the verifier after each pass, and not only before the first and after the last.
  bool verifyEach = false;
};

/// The passes that make an imported module ready for code generation. Some occur more than once.
ArrayRef<NamedPass> pipeline();

/// The error lists the names that there are.
Expected<NamedPass> findPass(llvm::StringRef name);

Error runPasses(Module& module, ArrayRef<NamedPass> passes, const PassOptions& options,
                const Instrumentation& instrumentation = {});

/// The pipeline prepares a module for the target's best program. This prepares it for another,
/// which shares that one's layouts, weights and memory.
Error selectKernelsAgain(Module& module, PassOptions options, const Variant& variant);

/// Prints the line that `timePasses` asks for, for a step that is not a pass.
void reportSeconds(llvm::StringRef name, double seconds);

}  // namespace vkc
