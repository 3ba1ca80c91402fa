// The bundle's known answers, which catch a driver that computes wrongly.
#pragma once

#include "runtime-lite/src/model.h"

namespace vkc::lite {

/// Runs each known answer `runs` times, each time from the initial state, which it also leaves.
[[nodiscard]] vkc_status runSelfTest(Model& model, uint32_t runs, LoadProgress& progress);

}  // namespace vkc::lite
