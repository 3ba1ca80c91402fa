#include "runtime-lite/src/profile.h"

#include <cstring>

#include "runtime-lite/src/model.h"

namespace vkc::lite {
namespace {

/// Gives `runs` times for the first dispatch, then for the second, and so on. Leaves `times` empty
/// if the GPU has no timestamps.
vkc_status timeDispatches(const Method& method, uint32_t runs, Array<double>& times) {
  Context& context = method.model().context();
  const uint32_t count = method.schedule().dispatches()->size();
  Timestamps timestamps(context);
  VKC_TRY(timestamps.create(count + 1));
  if (!timestamps.available()) return VKC_OK;
  VKC_TRY(times.allocate(uint64_t{count} * runs));
  Commands commands(context);
  VKC_TRY(method.record(commands, &timestamps));

  for (uint32_t run = 0; run < runs; ++run) {
    VKC_TRY(commands.submit());
    VKC_TRY(commands.wait());
    VKC_TRY(timestamps.read(0, count + 1));
    for (uint32_t i = 0; i < count; ++i) times[size_t{i} * runs + run] = timestamps.nsAfter(i);
  }
  return VKC_OK;
}

vkc_status readStatistics(const Context& context, VkPipeline pipeline,
                          Array<VkPipelineExecutableStatisticKHR>& statistics) {
  if (!context.capabilities.has(kPipelineStatistics)) return VKC_OK;
  const char* action = "read a pipeline's statistics";
  const VkPipelineInfoKHR whole = {VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, nullptr, pipeline};
  uint32_t count = 0;
  VKC_TRY(check(
      context.vk.vkGetPipelineExecutablePropertiesKHR(context.device, &whole, &count, nullptr),
      action));
  if (count == 0) return VKC_OK;

  const VkPipelineExecutableInfoKHR first = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                             nullptr, pipeline, 0};
  const auto get = context.vk.vkGetPipelineExecutableStatisticsKHR;
  VKC_TRY(check(get(context.device, &first, &count, nullptr), action));
  VKC_TRY(statistics.allocate(count));
  for (auto& each : statistics) each.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR;
  return check(get(context.device, &first, &count, statistics.data()), action);
}

double valueOf(const VkPipelineExecutableStatisticKHR& statistic) {
  switch (statistic.format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR:
      return statistic.value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR:
      return static_cast<double>(statistic.value.i64);
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR:
      return static_cast<double>(statistic.value.u64);
    default:
      return statistic.value.f64;
  }
}

const char* noteOf(const vkb::Dispatch& dispatch, const char* key) {
  for (uint32_t i = 0; i < sizeOf(dispatch.notes()); ++i) {
    const vkb::Note& note = *dispatch.notes()->Get(i);
    if (std::strcmp(note.key()->c_str(), key) == 0) return note.value()->c_str();
  }
  return "";
}

vkc_status reportDispatch(const Method& method, const vkb::Dispatch& dispatch, const double* times,
                          ProfileReport report, void* userData) {
  const Model& model = method.model();
  Array<const char*> operators;
  VKC_TRY(operators.allocate(sizeOf(dispatch.operators())));
  for (uint32_t i = 0; i < operators.size(); ++i) {
    operators[i] = dispatch.operators()->Get(i)->c_str();
  }
  Array<VkPipelineExecutableStatisticKHR> figures;
  VKC_TRY(
      readStatistics(model.context(), model.pipelines()[dispatch.pipeline()].pipeline, figures));
  Array<vkc_pipeline_statistic> statistics;
  VKC_TRY(statistics.allocate(figures.size()));
  for (size_t i = 0; i < figures.size(); ++i)
    statistics[i] = {figures[i].name, valueOf(figures[i])};

  vkc_dispatch_profile profile = {times};
  profile.pipeline = model.program().pipelines()->Get(dispatch.pipeline())->name()->c_str();
  profile.module_path = noteOf(dispatch, "module");
  profile.result = noteOf(dispatch, "result");
  profile.operators = operators.data();
  profile.operator_count = operators.size();
  profile.statistics = statistics.data();
  profile.statistic_count = statistics.size();
  profile.flops = dispatch.flops();
  profile.bytes = dispatch.bytes();
  profile.workgroups = 1;
  for (const uint32_t size : *dispatch.groups()) profile.workgroups *= method.groupCount(size);
  profile.workgroup_size = model.shaderOf(dispatch).workgroup_size();
  report(userData, &profile);
  return VKC_OK;
}

}  // namespace

vkc_status reportProfile(const Method& method, uint32_t runs, ProfileReport report,
                         void* userData) {
  if (runs == 0) return fail(VKC_ERROR_INVALID_ARGUMENT, "a profile needs at least one run");
  if (!method.hasResult()) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "method '%s' has no profile until a run succeeds",
                method.signature().name()->c_str());
  }
  VKC_TRY(method.model().checkReady());
  Array<double> times;
  VKC_TRY(timeDispatches(method, runs, times));
  const double* next = times.data();
  for (const vkb::Dispatch* dispatch : *method.schedule().dispatches()) {
    VKC_TRY(reportDispatch(method, *dispatch, next, report, userData));
    if (next) next += runs;
  }
  return VKC_OK;
}

}  // namespace vkc::lite
