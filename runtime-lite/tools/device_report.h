// A GPU described for people, and as a target file for `vkc compile --target`.
#pragma once

#include <string>

#include "runtime-lite/tools/status.h"

namespace vkc::lite {

struct DeviceReport {
  std::string text;
  std::string targetFile;
};

/// `device` is as in vkc_context_options, with empty for the default.
Status reportDevice(const std::string& device, DeviceReport& report);

}  // namespace vkc::lite
