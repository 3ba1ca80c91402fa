#include "runtime-lite/tools/device_report.h"
#include "tools/vkc/runtime_flags.h"

namespace vkc {
namespace {

namespace cl = llvm::cl;

Error run();
Command command("device", "Describe this machine's GPU", run);
DeviceFlag device(command);
cl::opt<bool> json("json", cl::desc("Print a target file for `vkc compile --target`"),
                   cl::sub(command));

Error run() {
  lite::DeviceReport report;
  if (Error error = errorOf(lite::reportDevice(device, report))) return error;
  llvm::outs() << (json ? report.targetFile : report.text);
  return Error::success();
}

}  // namespace
}  // namespace vkc
