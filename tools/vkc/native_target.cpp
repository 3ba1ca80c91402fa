#include "tools/vkc/native_target.h"

#include "compiler/target/target_file.h"
#include "runtime-lite/tools/device_report.h"

namespace vkc {

Expected<Target> nativeTarget() {
  lite::DeviceReport report;
  if (lite::reportDevice("", report) != VKC_OK) return fail("--target native: ", vkc_last_error());
  return parseTarget(report.targetFile);
}

}  // namespace vkc
