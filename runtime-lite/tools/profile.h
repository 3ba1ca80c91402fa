// The GPU's time for each dispatch, and the driver's figures for each pipeline.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "runtime-lite/tools/status.h"

namespace vkc::lite {

struct DispatchProfile {
  std::string pipeline;
  std::vector<std::string> operators;
  std::string module;
  /// Of the result, such as "f16[1, 64, 56, 56]".
  std::string shape;
  /// NaN if the GPU has no timestamps.
  double microseconds = 0;
  /// At the largest shape.
  uint64_t flops = 0;
  uint64_t bytes = 0;
  uint64_t workgroups = 0;
  uint32_t workgroupSize = 0;
  /// Such as registers and spills, as the driver names them. Empty if it offers none.
  std::vector<std::pair<std::string, double>> statistics;
};

/// Repeats the last run of `method` `runs` times with a barrier after every dispatch, and gives
/// each dispatch's median. Fails if the GPU gives neither times nor statistics.
Status profileMethod(vkc_method* method, uint32_t runs, std::vector<DispatchProfile>& dispatches);

/// The value that `fraction` of the samples lie below. Reorders them.
double quantile(std::vector<double>& samples, double fraction);

}  // namespace vkc::lite
