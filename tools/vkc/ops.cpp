// vkc ops: the operators that vkc lowers. The exporter and the docs both read this list.

#include "compiler/import/import.h"
#include "tools/vkc/command.h"

namespace vkc {
namespace {

Error run() {
  for (const std::string& limit : generalLimits()) llvm::outs() << "# " << limit << "\n";
  for (const SupportedOperator& op : supportedOperators()) {
    llvm::outs() << op.name << (op.limits.empty() ? "" : "  # ") << op.limits << "\n";
  }
  return Error::success();
}

Command command("ops", "List the operators that vkc lowers, with their limits", run);

}  // namespace
}  // namespace vkc
