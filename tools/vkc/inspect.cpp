// vkc inspect: what a model holds, and what the compiler decided for a bundle.
#include "compiler/import/import.h"
#include "compiler/support/output_file.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "tools/vkc/import_flags.h"
#include "tools/vkc/inspect/bundle_facts.h"
#include "tools/vkc/inspect/views.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("inspect", "Show what a model or a bundle holds", run);
cl::opt<std::string> inputPath(cl::Positional, cl::Required,
                               cl::desc("<model.fb|model.onnx|model.pte|model.vkb>"),
                               cl::sub(command));
cl::opt<bool> json("json", cl::desc("Print JSON, with every program of a bundle"),
                   cl::sub(command));
cl::opt<bool> summary("summary", cl::desc("Print only the opening summary"), cl::sub(command));
cl::opt<bool> dot("dot", cl::desc("Print the graph for Graphviz"), cl::sub(command));
cl::opt<std::string> programName("program", cl::value_desc("NAME"), cl::sub(command),
                                 cl::desc("The program of a bundle to show (default: the first)"));
cl::opt<std::string> spirvFolder("dump-spirv", cl::value_desc("DIR"), cl::sub(command),
                                 cl::desc("Write each shader of a bundle to DIR/shaderN.spv"));

ImportFlags flags(command);

bool isBundle() {
  constexpr uint64_t kIdentifierEnd = 8;
  const auto start = llvm::MemoryBuffer::getFileSlice(inputPath, kIdentifierEnd, 0);
  return start && vkb::BundleBufferHasIdentifier((*start)->getBufferStart());
}

Error inspectModel() {
  Expected<aten::Graph> graph = flags.readForInspection(inputPath);
  if (!graph) return graph.takeError();
  if (!spirvFolder.empty() || !programName.empty()) {
    return fail(
        inputPath.getValue(),
        " is a model, which has no programs or shaders; `vkc compile` makes a bundle of it");
  }
  if (dot) {
    inspect::printDot(*graph, llvm::outs());
  } else if (json) {
    printJson(inspect::summarize(*graph), llvm::outs());
  } else {
    const inspect::ModelSummary model = inspect::summarize(*graph);
    printOverview(model, llvm::outs());
    if (!summary) printDetails(model, llvm::outs());
  }
  return Error::success();
}

Error dumpShaders(const vkb::Bundle& bundle, size_t metadataBytes) {
  constexpr uint64_t kDataAlignment = 256;
  const uint64_t dataOffset = llvm::alignTo(metadataBytes, kDataAlignment);
  if (const std::error_code code = llvm::sys::fs::create_directories(spirvFolder)) {
    return fail("cannot create ", spirvFolder.getValue(), ": ", code.message());
  }
  for (uint32_t i = 0; i < bundle.shaders()->size(); ++i) {
    const vkb::Blob& blob = *bundle.shaders()->Get(i)->spirv();
    const auto spirv =
        llvm::MemoryBuffer::getFileSlice(inputPath, blob.size(), dataOffset + blob.offset());
    if (!spirv) return fail(inputPath.getValue(), ": ", spirv.getError().message());
    const auto write = [&](llvm::raw_ostream& out) {
      out << (*spirv)->getBuffer();
      return Error::success();
    };
    if (Error error = replaceFile(concat(spirvFolder.getValue(), "/shader", i, ".spv"), write))
      return error;
  }
  return Error::success();
}

Expected<const vkb::Program*> chooseProgram(const vkb::Bundle& bundle) {
  std::vector<llvm::StringRef> names;
  for (const vkb::Program* program : *bundle.programs()) {
    names.push_back(inspect::textOf(program->name()));
    if (programName.empty() || names.back() == programName) return program;
  }
  return fail(inputPath.getValue(), " has no program '", programName.getValue(), "'; it has ",
              llvm::join(names, ", "));
}

Error inspectBundle() {
  runtime::Bundle file;
  if (Error error = errorOf(file.openFile(inputPath))) return error;
  size_t metadataBytes = 0;
  const vkb::Bundle& bundle = *vkb::GetBundle(vkc_bundle_metadata(file.get(), &metadataBytes));
  Expected<const vkb::Program*> program = chooseProgram(bundle);
  if (!program) return program.takeError();
  if (!spirvFolder.empty()) {
    if (Error error = dumpShaders(bundle, metadataBytes)) return error;
  }
  if (dot) {
    inspect::printDot(bundle, **program, llvm::outs());
  } else if (json) {
    inspect::printJson(bundle, llvm::outs());
  } else {
    inspect::printOverview(bundle, **program, llvm::outs());
    if (!summary) inspect::printDetails(bundle, **program, llvm::outs());
  }
  return Error::success();
}

Error run() {
  if (json && dot) return failUsage("give --json or --dot, not both");
  if (summary && (json || dot))
    return failUsage("--summary is text, so it takes no --json or --dot");
  return isBundle() ? inspectBundle() : inspectModel();
}

}  // namespace
}  // namespace vkc
