#include "runtime-lite/tools/profile.h"

#include <algorithm>
#include <cmath>

namespace vkc::lite {
namespace {

/// The middle of "%28 f16[1, 64] buffer packed on axis 1".
std::string shapeOf(const std::string& result) {
  const size_t begin = result.find(' ');
  const size_t end = result.rfind(']');
  return begin < end && end != std::string::npos ? result.substr(begin + 1, end - begin) : "";
}

DispatchProfile summarize(const vkc_dispatch_profile& dispatch, uint32_t runs) {
  DispatchProfile profile = {dispatch.pipeline,
                             {dispatch.operators, dispatch.operators + dispatch.operator_count},
                             dispatch.module_path,
                             shapeOf(dispatch.result),
                             NAN,
                             dispatch.flops,
                             dispatch.bytes,
                             dispatch.workgroups,
                             dispatch.workgroup_size};
  if (dispatch.times_ns) {
    std::vector<double> samples(dispatch.times_ns, dispatch.times_ns + runs);
    profile.microseconds = quantile(samples, 0.5) / 1000;
  }
  for (uint32_t i = 0; i < dispatch.statistic_count; ++i) {
    profile.statistics.emplace_back(dispatch.statistics[i].name, dispatch.statistics[i].value);
  }
  return profile;
}

}  // namespace

Status profileMethod(vkc_method* method, uint32_t runs, std::vector<DispatchProfile>& dispatches) {
  dispatches.clear();
  auto add = [&](const vkc_dispatch_profile& each) { dispatches.push_back(summarize(each, runs)); };
  const auto report = [](void* function, const vkc_dispatch_profile* each) {
    (*static_cast<decltype(add)*>(function))(*each);
  };
  VKC_OR_RETURN(vkc_method_profile(method, runs, report, &add));
  if (!dispatches.empty() && std::isnan(dispatches[0].microseconds) &&
      dispatches[0].statistics.empty()) {
    return {VKC_ERROR_UNSUPPORTED, "this GPU has no timestamps to profile with"};
  }
  return VKC_OK;
}

double quantile(std::vector<double>& samples, double fraction) {
  const auto position = static_cast<ptrdiff_t>(fraction * static_cast<double>(samples.size()));
  std::nth_element(samples.begin(), samples.begin() + position, samples.end());
  return samples[position];
}

}  // namespace vkc::lite
