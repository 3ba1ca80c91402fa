// The GPU's time for each dispatch of a method, and the driver's figures for each pipeline.
#pragma once

#include "runtime-lite/src/method.h"

namespace vkc::lite {

using ProfileReport = void (*)(void*, const vkc_dispatch_profile*);

/// vkc_method_profile.
[[nodiscard]] vkc_status reportProfile(const Method& method, uint32_t runs, ProfileReport report,
                                       void* userData);

}  // namespace vkc::lite
