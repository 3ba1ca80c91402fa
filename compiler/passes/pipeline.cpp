#include "compiler/passes/pipeline.h"

#include <chrono>

#include "compiler/ir/core/verify.h"
#include "compiler/ir/text/print.h"
#include "compiler/passes/helpers/submodules.h"
#include "compiler/target/variants.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

namespace vkc {
namespace {

constexpr int64_t kMaxPrintedElements = 64;

Error verifyAt(const Module& module, const llvm::Twine& moment) {
  Error error = verifyModule(module);
  if (!error) return error;
  return fail("the IR is broken ", moment,
              ", which is a fault in vkc: ", toString(std::move(error)));
}

}  // namespace

ArrayRef<NamedPass> pipeline() {
  static const NamedPass kPasses[] = {
      {"eliminate_dead_code", eliminateDeadCode},
      {"narrow_integers", narrowIntegers},
      {"group_scatters", groupScatters},
      {"merge_duplicates", mergeDuplicates},
      {"recognize_norms", recognizeNorms},
      {"recognize_attention", recognizeAttention},
      {"limit_visible_keys", limitVisibleKeys},
      {"fold_constants", foldConstants},
      {"quantize", quantize},
      {"quantize_activations", quantizeActivations},
      {"fold_upsampling", foldUpsampling},
      {"expand_sorts", expandSorts},
      {"find_hazards", findHazards},
      {"fuse", fuse},
      {"fold_scales", foldScales},
      {"merge_siblings", mergeSiblings},
      {"set_precision", setPrecision},
      {"apply_winograd", applyWinograd},
      {"split_reductions", splitReductions},
      {"split_constants", splitConstants},
      {"merge_dots", mergeDots},
      {"split_attention", splitAttention},
      {"assign_stages", assignStages},
      {"bind_results", bindResults},
      {"split_tensors", splitTensors},
      {"tag_memory_meta", tagMemoryMeta},
      {"narrow_io", narrowIo},
      {"share_offsets", shareOffsets},
      {"select_kernels", selectKernels},
      {"pack_weights", packWeights},
      {"zero_padding", zeroPadding},
      {"schedule_waves", scheduleWaves},
      {"plan_memory", planMemory},
  };
  return kPasses;
}

Expected<NamedPass> findPass(llvm::StringRef name) {
  llvm::SetVector<llvm::StringRef> names;
  for (const NamedPass& pass : pipeline()) {
    if (pass.name == name) return pass;
    names.insert(pass.name);
  }
  return fail("there is no pass '", name, "'; the passes are ", llvm::join(names, ", "));
}

Error selectKernelsAgain(Module& module, PassOptions options, const Variant& variant) {
  options.target = narrowedTo(std::move(options.target), variant);
  for (Function& function : module.functions) {
    for (Node* node : function.nodes()) node->kernel = {};
  }
  if (Error error = selectKernels(module, options)) return error;
  return zeroPadding(module, options);
}

void reportSeconds(llvm::StringRef name, double seconds) {
  llvm::errs() << llvm::left_justify(name, 24) << llvm::format(" %.6f\n", seconds);
}

Error runPasses(Module& module, ArrayRef<NamedPass> passes, const PassOptions& given,
                const Instrumentation& instrumentation) {
  const PassOptions options = withSubmodulesResolved(module, given);
  const std::vector<std::string>& printAfter = instrumentation.printAfter;
  for (const std::string& name : printAfter) {
    if (name == "all") continue;
    if (Error error = findPass(name).takeError()) return error;
  }
  if (Error error = verifyAt(module, "after import")) return error;
  for (const NamedPass& pass : passes) {
    const auto start = std::chrono::steady_clock::now();
    if (Error error = pass.run(module, options)) return error;
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (instrumentation.timePasses) reportSeconds(pass.name, elapsed.count());
    if (llvm::is_contained(printAfter, pass.name) || llvm::is_contained(printAfter, "all")) {
      llvm::buffer_ostream out(llvm::errs());
      out << "// After " << pass.name << '\n';
      printModule(module, out, kMaxPrintedElements);
    }
    if (instrumentation.verifyEach || &pass == &passes.back()) {
      if (Error error = verifyAt(module, "after " + pass.name)) return error;
    }
  }
  return Error::success();
}

}  // namespace vkc
