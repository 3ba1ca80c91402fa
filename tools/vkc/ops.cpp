// vkc ops: the operators that vkc lowers. The exporter and the docs both read this list.

#include "compiler/import/import.h"
#include "compiler/support/embedded_file.h"
#include "tools/vkc/command.h"

namespace vkc {

ArrayRef<EmbeddedFile> graphWriterFiles();

namespace {

namespace cl = llvm::cl;

Error run();
Command command("ops", "List the operators that vkc lowers, with their limits", run);
cl::opt<bool> onnx("onnx", cl::sub(command), cl::desc("List ONNX's operators, not PyTorch's"));
cl::opt<bool> graphWriter("graph-writer", cl::Hidden, cl::sub(command),
                          cl::desc("Print flatc's Python code for model.fb, for the exporter"));

Error run() {
  if (graphWriter) {
    for (const EmbeddedFile& file : graphWriterFiles()) llvm::outs() << file.text << "\n";
    return Error::success();
  }
  for (const std::string& limit : onnx ? generalOnnxLimits() : generalLimits())
    llvm::outs() << "# " << limit << "\n";
  for (const SupportedOperator& op : onnx ? supportedOnnxOperators() : supportedOperators()) {
    llvm::outs() << op.name << (op.limits.empty() ? "" : "  # ") << op.limits << "\n";
  }
  return Error::success();
}

}  // namespace
}  // namespace vkc
