#include "tools/vkc/native_target.h"

#include "compiler/target/target_file.h"
#include "runtime-lite/tools/device_report.h"

namespace vkc {

Expected<Target> nativeTarget() {
  lite::DeviceReport report;
  const runtime::Status status = lite::reportDevice("", report);
  if (!status) return fail("--target native: ", status.message());
  return parseTarget(report.targetFile);
}

Expected<std::vector<Target>> findTargets(llvm::ArrayRef<std::string> names) {
  std::vector<Target> targets;
  for (const std::string& name : names) {
    Expected<Target> target = name == "native" ? nativeTarget() : loadTarget(name);
    if (!target) return target.takeError();
    targets.push_back(std::move(*target));
  }
  return targets;
}

}  // namespace vkc
