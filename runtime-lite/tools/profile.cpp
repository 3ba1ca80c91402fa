#include "runtime-lite/tools/profile.h"

#include <algorithm>

#include "runtime-lite/src/model.h"

namespace vkc::lite {
namespace {

/// Some Mali drivers report a period of zero, and tick at about this rate.
constexpr double kFallbackTickNs = 52;

class Timestamps {
 public:
  explicit Timestamps(const Context& context) : context_(context) {}
  Timestamps(const Timestamps&) = delete;
  Timestamps& operator=(const Timestamps&) = delete;
  ~Timestamps() { context_.vk.vkDestroyQueryPool(context_.device, pool_, nullptr); }

  vkc_status create(uint32_t count) {
    uint32_t familyCount = context_.queueFamily + 1;
    std::vector<VkQueueFamilyProperties> families(familyCount);
    const auto getFamilies = context_.instance.vkGetPhysicalDeviceQueueFamilyProperties;
    getFamilies(context_.physicalDevice, &familyCount, families.data());
    const uint32_t bits = families.back().timestampValidBits;
    if (bits == 0) return fail(VKC_ERROR_UNSUPPORTED, "this GPU has no timestamps to profile with");
    mask_ = UINT64_MAX >> (64 - bits);
    ticks_.resize(count);
    const VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0,
                                        VK_QUERY_TYPE_TIMESTAMP, count};
    return context_.make(context_.vk.vkCreateQueryPool, info, pool_, "create timestamps");
  }

  VkQueryPool pool() const { return pool_; }

  vkc_status fetch() {
    return check(context_.vk.vkGetQueryPoolResults(context_.device, pool_, 0, ticks_.size(),
                                                   ticks_.size() * sizeof(uint64_t), ticks_.data(),
                                                   sizeof(uint64_t), VK_QUERY_RESULT_64_BIT),
                 "read timestamps");
  }

  /// From timestamp `index` to the next.
  double microseconds(size_t index) const {
    const double period = context_.capabilities.properties.limits.timestampPeriod;
    const auto ticks = static_cast<double>((ticks_[index + 1] - ticks_[index]) & mask_);
    return ticks * (period > 0 ? period : kFallbackTickNs) / 1000;
  }

 private:
  const Context& context_;
  VkQueryPool pool_ = VK_NULL_HANDLE;
  uint64_t mask_ = 0;
  std::vector<uint64_t> ticks_;
};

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

vkc_status addStatistics(const Context& context, VkPipeline pipeline, DispatchProfile& profile) {
  if (!context.capabilities.has(kPipelineStatistics)) return VKC_OK;
  const VkPipelineInfoKHR whole = {VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, nullptr, pipeline};
  uint32_t count = 0;
  VKC_TRY(check(
      context.vk.vkGetPipelineExecutablePropertiesKHR(context.device, &whole, &count, nullptr),
      "read a pipeline's statistics"));
  if (count == 0) return VKC_OK;

  const VkPipelineExecutableInfoKHR first = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                             nullptr, pipeline, 0};
  const auto get = context.vk.vkGetPipelineExecutableStatisticsKHR;
  VKC_TRY(check(get(context.device, &first, &count, nullptr), "read a pipeline's statistics"));
  std::vector<VkPipelineExecutableStatisticKHR> statistics(
      count, {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR});
  VKC_TRY(check(get(context.device, &first, &count, statistics.data()),
                "read a pipeline's statistics"));
  for (const auto& statistic : statistics) {
    profile.statistics.emplace_back(statistic.name, valueOf(statistic));
  }
  return VKC_OK;
}

vkc_status describe(const Method& method, const vkb::Dispatch& dispatch, DispatchProfile& profile) {
  const Model& model = method.model();
  profile.pipeline = model.program().pipelines()->Get(dispatch.pipeline())->name()->str();
  for (uint32_t i = 0; i < sizeOf(dispatch.operators()); ++i) {
    profile.operators.push_back(dispatch.operators()->Get(i)->str());
  }
  profile.flops = dispatch.flops();
  profile.bytes = dispatch.bytes();
  profile.workgroupSize = model.shaderOf(dispatch).workgroup_size();
  profile.workgroups = 1;
  for (const uint32_t size : *dispatch.groups()) profile.workgroups *= method.shapes().size(size);
  return addStatistics(model.context(), model.pipelines()[dispatch.pipeline()].pipeline, profile);
}

}  // namespace

vkc_status profileMethod(vkc_method* handle, uint32_t runs,
                         std::vector<DispatchProfile>& dispatches) {
  const auto& method = *static_cast<Method*>(handle);
  Context& context = method.model().context();
  const uint32_t count = method.schedule().dispatches()->size();
  Timestamps timestamps(context);
  Commands commands(context);
  VKC_TRY(timestamps.create(count + 1));
  VKC_TRY(method.record(commands, timestamps.pool()));

  std::vector<std::vector<double>> samples(count);
  for (uint32_t run = 0; run < runs; ++run) {
    VKC_TRY(commands.submit());
    VKC_TRY(commands.wait());
    VKC_TRY(timestamps.fetch());
    for (uint32_t i = 0; i < count; ++i) samples[i].push_back(timestamps.microseconds(i));
  }
  dispatches.assign(count, {});
  for (uint32_t i = 0; i < count; ++i) {
    dispatches[i].microseconds = quantile(samples[i], 0.5);
    VKC_TRY(describe(method, *method.schedule().dispatches()->Get(i), dispatches[i]));
  }
  return VKC_OK;
}

double quantile(std::vector<double>& samples, double fraction) {
  const auto position = static_cast<ptrdiff_t>(fraction * static_cast<double>(samples.size()));
  std::nth_element(samples.begin(), samples.begin() + position, samples.end());
  return samples[position];
}

}  // namespace vkc::lite
