#include "runtime-lite/tools/device_report.h"

#include <algorithm>

#include "runtime-lite/src/context.h"
#include "runtime-lite/tools/format.h"

namespace vkc::lite {
namespace {

/// What the compiler's subgroup kernels use.
constexpr uint32_t kKernelOperations = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                       VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                       VK_SUBGROUP_FEATURE_SHUFFLE_BIT;

std::vector<std::string> namesOf(uint32_t bits, std::initializer_list<const char*> names) {
  std::vector<std::string> chosen;
  for (const char* name : names) {
    if (bits & 1) chosen.emplace_back(name);
    bits >>= 1;
  }
  return chosen;
}

std::vector<std::string> operationsOf(const Capabilities& has) {
  return namesOf(has.subgroups.supportedOperations,
                 {"basic", "vote", "arithmetic", "ballot", "shuffle", "shuffle_relative",
                  "clustered", "quad"});
}

std::vector<std::string> stagesOf(const Capabilities& has) {
  return namesOf(has.subgroups.supportedStages,
                 {"vertex", "tessellation_control", "tessellation_evaluation", "geometry",
                  "fragment", "compute"});
}

std::string versionOf(const Capabilities& has) {
  const uint32_t version = has.properties.apiVersion;
  return format("%u.%u.%u", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version),
                VK_API_VERSION_PATCH(version));
}

/// The size to build for: the driver's own, or the nearest that the kernels have. 0 for none.
uint32_t bestSubgroupSize(const Capabilities& has) {
  if ((has.subgroupOperations() & kKernelOperations) != kKernelOperations) return 0;
  const uint32_t size = std::clamp(has.subgroups.subgroupSize, 4U, 64U);
  return has.promisesSubgroupSize(size) ? size : 0;
}

/// From the count of cores, where an extension gives it. Otherwise 0.
uint32_t busyInvocations(const Context& context) {
  const auto query = [&](const char* extension, auto properties) {
    VkPhysicalDeviceProperties2 head = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                        &properties};
    if (context.capabilities.offersExtension(extension)) {
      context.instance.vkGetPhysicalDeviceProperties2(context.physicalDevice, &head);
    }
    return properties;
  };
  const auto nvidia =
      query("VK_NV_shader_sm_builtins",
            VkPhysicalDeviceShaderSMBuiltinsPropertiesNV{
                VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV});
  const auto amd = query("VK_AMD_shader_core_properties",
                         VkPhysicalDeviceShaderCorePropertiesAMD{
                             VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD});
  const auto arm =
      query("VK_ARM_shader_core_builtins",
            VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM{
                VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM});
  const uint32_t cores =
      nvidia.shaderSMCount + arm.shaderCoreCount +
      amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray;
  // About half of what a core of any of these can hold, which is enough to hide memory's latency.
  constexpr uint32_t kInvocationsPerCore = 1024;
  return cores * kInvocationsPerCore;
}

std::vector<std::pair<const char*, uint32_t>> limitsOf(const Capabilities& has) {
  const VkPhysicalDeviceLimits& limits = has.properties.limits;
  // Some drivers report billions of descriptors, or ranges that a shader's int cannot index.
  const auto descriptors = [](uint32_t offered) { return std::min(offered, 64U); };
  return {
      {"workgroup_invocations", has.workgroupInvocations()},
      {"shared_memory_bytes", limits.maxComputeSharedMemorySize},
      {"storage_buffer_bytes", std::min(limits.maxStorageBufferRange, 1U << 31)},
      {"storage_buffers", descriptors(limits.maxPerStageDescriptorStorageBuffers)},
      {"storage_images", descriptors(limits.maxPerStageDescriptorStorageImages)},
      {"sampled_images", descriptors(std::min(limits.maxPerStageDescriptorSampledImages,
                                              limits.maxPerStageDescriptorSamplers))},
      {"image_extent", limits.maxImageDimension2D},
      {"workgroup_subgroups",
       has.canPinSubgroups()
           ? std::min(has.sizeControl.maxComputeWorkgroupSubgroups, has.workgroupInvocations())
           : has.workgroupInvocations()},
  };
}

constexpr std::pair<const char*, uint32_t> kFeatures[] = {
    {"float16", VKC_FEATURE_FLOAT16},
    {"storage16", VKC_FEATURE_STORAGE16},
    {"int8", VKC_FEATURE_INT8},
    {"integer_dot_product", VKC_FEATURE_INTEGER_DOT_PRODUCT},
    {"preserve_nan", VKC_FEATURE_FLOAT_CONTROLS},
};

const char* typeOf(const vkb::MatrixShape& shape) {
  return shape.type() == vkb::MatrixType::Int8 ? "int8" : "float16";
}

Json featuresOf(const Capabilities& has) {
  Json::Members features;
  for (const auto& [name, bit] : kFeatures)
    features.emplace_back(name, Json::boolean(has.has(bit)));
  std::vector<Json> shapes;
  for (const vkb::MatrixShape& shape : has.matrixShapes) {
    shapes.push_back(Json::object({{"type", Json::string(typeOf(shape))},
                                   {"m", Json::number(shape.m())},
                                   {"n", Json::number(shape.n())},
                                   {"k", Json::number(shape.k())}}));
  }
  features.emplace_back("matrix_shapes", Json::array(shapes));
  return Json::object(features);
}

std::string targetFileOf(const Context& context) {
  const Capabilities& has = context.capabilities;
  Json::Members limits;
  for (const auto& [name, value] : limitsOf(has)) limits.emplace_back(name, Json::number(value));
  std::vector<Json> sizes;
  if (const uint32_t size = bestSubgroupSize(has)) sizes.push_back(Json::number(size));
  Json::Members preferences;
  if (const uint32_t busy = busyInvocations(context)) {
    preferences.emplace_back("busy_invocations", Json::number(busy));
  }
  const Json device = Json::object({
      {"name", Json::string(has.properties.deviceName)},
      {"vulkan", Json::string(versionOf(has))},
      {"driver_version", Json::number(has.properties.driverVersion)},
      {"subgroup_size", Json::number(has.subgroups.subgroupSize)},
      {"min_subgroup_size", Json::number(has.sizeControl.minSubgroupSize)},
      {"max_subgroup_size", Json::number(has.sizeControl.maxSubgroupSize)},
      {"subgroup_operations", Json::strings(operationsOf(has))},
      {"subgroup_stages", Json::strings(stagesOf(has))},
      {"can_pin_compute", Json::boolean(has.canPinSubgroups())},
  });
  const Json target = Json::object({
      {"name", Json::string("native")},
      {"vendor_id", Json::number(has.properties.vendorID)},
      {"limits", Json::object(limits)},
      {"features", featuresOf(has)},
      {"subgroup_sizes", Json::array(sizes)},
      {"preferences", Json::object(preferences)},
      {"device", device},
  });
  return target.text() + "\n";
}

std::string textOf(const Capabilities& has) {
  std::string text;
  const auto row = [&](const char* name, const std::string& value) {
    text += format("%-22s %s\n", name, value.empty() ? "none" : value.c_str());
  };
  row("device", format("%s, Vulkan %s, vendor 0x%04x", has.properties.deviceName,
                       versionOf(has).c_str(), has.properties.vendorID));
  const auto& range = has.sizeControl;
  row("subgroup size",
      format("%u, range %s, compute %s be pinned", has.subgroups.subgroupSize,
             range.maxSubgroupSize == 0
                 ? "unknown"
                 : format("%u to %u", range.minSubgroupSize, range.maxSubgroupSize).c_str(),
             has.canPinSubgroups() ? "can" : "cannot"));
  row("subgroup operations", join(operationsOf(has), " "));
  row("subgroup stages", join(stagesOf(has), " "));

  std::vector<std::string> features;
  for (const auto& [name, bit] : kFeatures) {
    if (has.has(bit)) features.emplace_back(name);
  }
  row("features", join(features, " "));
  std::vector<std::string> shapes;
  for (const vkb::MatrixShape& shape : has.matrixShapes) {
    shapes.push_back(format("%s %ux%ux%u", typeOf(shape), shape.m(), shape.n(), shape.k()));
  }
  row("matrix shapes", join(shapes, ", "));
  for (const auto& [name, value] : limitsOf(has)) row(name, std::to_string(value));
  return text;
}

}  // namespace

vkc_status reportDevice(const std::string& device, DeviceReport& report) {
  vkc_context_options options = vkc_context_options_default();
  options.device = device.c_str();
  Context context;
  VKC_TRY(context.create({}, options));
  report = {textOf(context.capabilities), targetFileOf(context)};
  return VKC_OK;
}

}  // namespace vkc::lite
