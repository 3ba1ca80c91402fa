#include "runtime-lite/tools/device_report.h"

#include <algorithm>
#include <set>

#include "runtime-lite/tools/format.h"
#include "vkc/runtime_vulkan.h"

namespace vkc::lite {
namespace {

/// What the compiler's subgroup kernels use.
constexpr uint32_t kKernelOperations = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                       VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                       VK_SUBGROUP_FEATURE_SHUFFLE_BIT;

/// What the runtime says of its GPU, with what only this report asks of the driver.
class Gpu : public vkc_vulkan_gpu {
 public:
  explicit Gpu(const vkc_vulkan_gpu& gpu) : vkc_vulkan_gpu(gpu) {
    subgroups = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    properties = query(&subgroups);
    const auto enumerate = reinterpret_cast<PFN_vkEnumerateDeviceExtensionProperties>(
        get_instance_proc_addr(instance, "vkEnumerateDeviceExtensionProperties"));
    uint32_t count = 0;
    enumerate(physical_device, nullptr, &count, nullptr);
    std::vector<VkExtensionProperties> offered(count);
    enumerate(physical_device, nullptr, &count, offered.data());
    for (const VkExtensionProperties& each : offered) extensions_.insert(each.extensionName);
  }

  /// Zeros if the driver lacks the extension.
  template <typename Properties>
  Properties propertiesOf(const char* extension, VkStructureType type) const {
    Properties result = {type};
    if (extensions_.count(extension)) query(&result);
    return result;
  }

  /// A program that used an emulated feature would not be chosen, so a target goes without it.
  bool accelerates(uint32_t feature) const {
    return (features & ~emulated_features & feature) != 0;
  }
  bool canPinSubgroups() const { return max_pinned_subgroups > 0; }
  std::vector<vkc_matrix_shape> matrixShapes() const {
    return {matrix_shapes, matrix_shapes + matrix_shape_count};
  }

  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceSubgroupProperties subgroups;

 private:
  VkPhysicalDeviceProperties query(void* chain) const {
    VkPhysicalDeviceProperties2 head = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, chain};
    reinterpret_cast<PFN_vkGetPhysicalDeviceProperties2>(
        get_instance_proc_addr(instance, "vkGetPhysicalDeviceProperties2"))(physical_device, &head);
    return head.properties;
  }

  std::set<std::string> extensions_;
};

std::vector<std::string> namesOf(uint32_t bits, std::initializer_list<const char*> names) {
  std::vector<std::string> chosen;
  for (const char* name : names) {
    if (bits & 1) chosen.emplace_back(name);
    bits >>= 1;
  }
  return chosen;
}

std::vector<std::string> operationsOf(const Gpu& gpu) {
  return namesOf(gpu.subgroups.supportedOperations,
                 {"basic", "vote", "arithmetic", "ballot", "shuffle", "shuffle_relative",
                  "clustered", "quad"});
}

std::vector<std::string> stagesOf(const Gpu& gpu) {
  return namesOf(gpu.subgroups.supportedStages,
                 {"vertex", "tessellation_control", "tessellation_evaluation", "geometry",
                  "fragment", "compute"});
}

std::string versionOf(const Gpu& gpu) {
  const uint32_t version = gpu.properties.apiVersion;
  return format("%u.%u.%u", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version),
                VK_API_VERSION_PATCH(version));
}

/// The size to build for: the driver's own, or the nearest that the kernels have. 0 for none.
uint32_t bestSubgroupSize(const Gpu& gpu) {
  if (!(gpu.subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
      (gpu.subgroups.supportedOperations & kKernelOperations) != kKernelOperations) {
    return 0;
  }
  const uint32_t size = std::clamp(gpu.subgroups.subgroupSize, 4U, 64U);
  return gpu.subgroup_sizes & size;
}

/// From the count of cores, where an extension gives it. Otherwise 0.
uint32_t busyInvocations(const Gpu& gpu) {
  const auto nvidia = gpu.propertiesOf<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
      "VK_NV_shader_sm_builtins",
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
  const auto amd = gpu.propertiesOf<VkPhysicalDeviceShaderCorePropertiesAMD>(
      "VK_AMD_shader_core_properties",
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD);
  const auto arm = gpu.propertiesOf<VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM>(
      "VK_ARM_shader_core_builtins",
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM);
  const uint32_t cores =
      nvidia.shaderSMCount + arm.shaderCoreCount +
      amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray;
  // About half of what a core of any of these can hold, which is enough to hide memory's latency.
  constexpr uint32_t kInvocationsPerCore = 1024;
  return cores * kInvocationsPerCore;
}

std::vector<std::pair<const char*, uint32_t>> limitsOf(const Gpu& gpu) {
  const VkPhysicalDeviceLimits& limits = gpu.properties.limits;
  // Some drivers report billions of descriptors, or ranges that a shader's int cannot index.
  const auto descriptors = [](uint32_t offered) { return std::min(offered, 64U); };
  const uint32_t invocations =
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  return {
      {"workgroup_invocations", invocations},
      {"shared_memory_bytes", limits.maxComputeSharedMemorySize},
      {"storage_buffer_bytes", std::min(limits.maxStorageBufferRange, 1U << 31)},
      {"storage_buffers", descriptors(limits.maxPerStageDescriptorStorageBuffers)},
      {"storage_images", descriptors(limits.maxPerStageDescriptorStorageImages)},
      {"sampled_images", descriptors(std::min(limits.maxPerStageDescriptorSampledImages,
                                              limits.maxPerStageDescriptorSamplers))},
      {"image_extent", limits.maxImageDimension2D},
      {"workgroup_subgroups",
       gpu.canPinSubgroups() ? std::min(gpu.max_pinned_subgroups, invocations) : invocations},
  };
}

constexpr std::pair<const char*, uint32_t> kFeatures[] = {
    {"float16", VKC_FEATURE_FLOAT16},
    {"storage16", VKC_FEATURE_STORAGE16},
    {"int8", VKC_FEATURE_INT8},
    {"integer_dot_product", VKC_FEATURE_INTEGER_DOT_PRODUCT},
    {"preserve_nan", VKC_FEATURE_FLOAT_CONTROLS},
};

Json featuresOf(const Gpu& gpu) {
  Json::Members features;
  for (const auto& [name, bit] : kFeatures)
    features.emplace_back(name, Json::boolean(gpu.accelerates(bit)));
  std::vector<Json> shapes;
  for (const vkc_matrix_shape& shape : gpu.matrixShapes()) {
    shapes.push_back(Json::object({{"type", Json::string(vkc_dtype_name(shape.dtype))},
                                   {"m", Json::number(shape.m)},
                                   {"n", Json::number(shape.n)},
                                   {"k", Json::number(shape.k)}}));
  }
  features.emplace_back("matrix_shapes", Json::array(shapes));
  return Json::object(features);
}

std::string targetFileOf(const Gpu& gpu) {
  Json::Members limits;
  for (const auto& [name, value] : limitsOf(gpu)) limits.emplace_back(name, Json::number(value));
  std::vector<Json> sizes;
  if (const uint32_t size = bestSubgroupSize(gpu)) sizes.push_back(Json::number(size));
  Json::Members preferences;
  if (const uint32_t busy = busyInvocations(gpu)) {
    preferences.emplace_back("busy_invocations", Json::number(busy));
  }
  const Json device = Json::object({
      {"name", Json::string(gpu.properties.deviceName)},
      {"vulkan", Json::string(versionOf(gpu))},
      {"driver_version", Json::number(gpu.properties.driverVersion)},
      {"subgroup_size", Json::number(gpu.subgroups.subgroupSize)},
      {"min_subgroup_size", Json::number(gpu.min_subgroup_size)},
      {"max_subgroup_size", Json::number(gpu.max_subgroup_size)},
      {"subgroup_operations", Json::strings(operationsOf(gpu))},
      {"subgroup_stages", Json::strings(stagesOf(gpu))},
      {"can_pin_compute", Json::boolean(gpu.canPinSubgroups())},
  });
  const Json target = Json::object({
      {"name", Json::string("native")},
      {"vendor_id", Json::number(gpu.properties.vendorID)},
      {"limits", Json::object(limits)},
      {"features", featuresOf(gpu)},
      {"subgroup_sizes", Json::array(sizes)},
      {"preferences", Json::object(preferences)},
      {"device", device},
  });
  return target.text() + "\n";
}

std::string textOf(const Gpu& gpu) {
  std::string text;
  const auto row = [&](const char* name, const std::string& value) {
    text += format("%-22s %s\n", name, value.empty() ? "none" : value.c_str());
  };
  row("device",
      format("%s, Vulkan %s, vendor 0x%04x, driver 0x%x", gpu.properties.deviceName,
             versionOf(gpu).c_str(), gpu.properties.vendorID, gpu.properties.driverVersion));
  row("subgroup size",
      format("%u, range %s, compute %s be pinned", gpu.subgroups.subgroupSize,
             gpu.max_subgroup_size == 0
                 ? "unknown"
                 : format("%u to %u", gpu.min_subgroup_size, gpu.max_subgroup_size).c_str(),
             gpu.canPinSubgroups() ? "can" : "cannot"));
  row("subgroup operations", join(operationsOf(gpu), " "));
  row("subgroup stages", join(stagesOf(gpu), " "));

  std::vector<std::string> features;
  std::vector<std::string> emulated;
  for (const auto& [name, bit] : kFeatures) {
    if (gpu.accelerates(bit)) features.emplace_back(name);
    if (gpu.emulated_features & bit) emulated.emplace_back(name);
  }
  row("features", join(features, " "));
  if (!emulated.empty()) row("emulated, so not used", join(emulated, " "));
  std::vector<std::string> shapes;
  for (const vkc_matrix_shape& shape : gpu.matrixShapes()) {
    shapes.push_back(format("%s %ux%ux%u", vkc_dtype_name(shape.dtype), shape.m, shape.n, shape.k));
  }
  row("matrix shapes", join(shapes, ", "));
  for (const auto& [name, value] : limitsOf(gpu)) row(name, std::to_string(value));
  return text;
}

}  // namespace

Status reportDevice(const std::string& device, DeviceReport& report) {
  vkc_context_options options = vkc_context_options_default();
  options.device = device.c_str();
  runtime::Context context;
  VKC_OR_RETURN(context.create(&options));
  const Gpu gpu(*vkc_context_vulkan_gpu(context.get()));
  report = {textOf(gpu), targetFileOf(gpu)};
  return VKC_OK;
}

}  // namespace vkc::lite
