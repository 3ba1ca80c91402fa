// vkc-run check: runs a folder of bundles on a GPU, and prints a report to paste into a bug.
#pragma once

#include <string>

#include "runtime-lite/tools/status.h"

namespace vkc::lite {

/// A bundle with known answers must give them with the first program that suits the GPU. One
/// without is timed. Each runs in a process of its own where the system has fork(), so the caller
/// must not have opened a GPU. Fails if any bundle does.
Status checkDevice(const std::string& directory, const std::string& device);

}  // namespace vkc::lite
