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

}  // namespace vkc
