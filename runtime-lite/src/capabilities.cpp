#include "runtime-lite/src/capabilities.h"

#include <algorithm>
#include <cstring>

namespace vkc::lite {
namespace {

static_assert(VKC_FEATURE_FLOAT16 == static_cast<int>(vkb::Feature::Float16) &&
              VKC_FEATURE_STORAGE16 == static_cast<int>(vkb::Feature::Storage16) &&
              VKC_FEATURE_INT8 == static_cast<int>(vkb::Feature::Int8) &&
              VKC_FEATURE_INTEGER_DOT_PRODUCT ==
                  static_cast<int>(vkb::Feature::IntegerDotProduct) &&
              VKC_FEATURE_COOPERATIVE_MATRIX == static_cast<int>(vkb::Feature::CooperativeMatrix) &&
              VKC_FEATURE_FLOAT_CONTROLS == static_cast<int>(vkb::Feature::PreserveNan));

/// An extension that some features depend on.
struct Provider {
  uint32_t features;
  const char* extension;
  /// The version of Vulkan that has it built in.
  uint32_t coreSince;
};

constexpr uint32_t kNever = UINT32_MAX;
constexpr Provider kProviders[] = {
    {VKC_FEATURE_FLOAT16 | VKC_FEATURE_INT8, "VK_KHR_shader_float16_int8", VK_API_VERSION_1_2},
    {VKC_FEATURE_INTEGER_DOT_PRODUCT, "VK_KHR_shader_integer_dot_product", VK_API_VERSION_1_3},
    {VKC_FEATURE_COOPERATIVE_MATRIX, "VK_KHR_cooperative_matrix", kNever},
    {VKC_FEATURE_COOPERATIVE_MATRIX, "VK_KHR_vulkan_memory_model", VK_API_VERSION_1_2},
    {VKC_FEATURE_FLOAT_CONTROLS, "VK_KHR_shader_float_controls", VK_API_VERSION_1_2},
    {VKC_FEATURE_SUBGROUP_SIZE_CONTROL, "VK_EXT_subgroup_size_control", VK_API_VERSION_1_3},
    {VKC_FEATURE_HARDWARE_BUFFER, "VK_ANDROID_external_memory_android_hardware_buffer", kNever},
    {VKC_FEATURE_HARDWARE_BUFFER, "VK_EXT_queue_family_foreign", kNever},
    {VKC_FEATURE_HARDWARE_BUFFER, "VK_KHR_external_semaphore_fd", kNever},
    {kPipelineStatistics, "VK_KHR_pipeline_executable_properties", kNever},
};

template <typename Head, typename Link>
void link(Head& head, Link& structure, VkStructureType type) {
  structure.sType = type;
  structure.pNext = std::exchange(head.pNext, &structure);
}

#ifdef VK_KHR_cooperative_matrix
vkc_status queryMatrixShapes(const Instance& instance, VkPhysicalDevice device,
                             Array<vkc_matrix_shape>& shapes) {
  const auto query = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      instance.vkGetInstanceProcAddr(instance.handle,
                                     "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (!query) return VKC_OK;
  uint32_t count = 0;
  Array<VkCooperativeMatrixPropertiesKHR> offered;
  VKC_TRY(check(query(device, &count, nullptr), "list the matrix shapes"));
  VKC_TRY(offered.allocate(count));
  for (auto& shape : offered) shape.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
  VKC_TRY(check(query(device, &count, offered.data()), "list the matrix shapes"));

  const auto multiplies = [](const auto& shape, VkComponentTypeKHR factor, VkComponentTypeKHR sum) {
    return shape.scope == VK_SCOPE_SUBGROUP_KHR && !shape.saturatingAccumulation &&
           shape.AType == factor && shape.BType == factor && shape.CType == sum &&
           shape.ResultType == sum;
  };
  const auto* last = std::remove_if(offered.begin(), offered.end(), [&](const auto& shape) {
    return !multiplies(shape, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR) &&
           !multiplies(shape, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR);
  });
  VKC_TRY(shapes.allocate(last - offered.begin()));
  for (size_t i = 0; i < shapes.size(); ++i) {
    const bool integer = offered[i].AType == VK_COMPONENT_TYPE_SINT8_KHR;
    shapes[i] = {integer ? VKC_DTYPE_INT8 : VKC_DTYPE_FLOAT16, offered[i].MSize, offered[i].NSize,
                 offered[i].KSize};
  }
  return VKC_OK;
}
#endif

}  // namespace

FeatureChain::FeatureChain(uint32_t features) {
  if (features & VKC_FEATURE_STORAGE16) {
    link(head_, storage_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
    storage_.storageBuffer16BitAccess = VK_TRUE;
  }
  if (features & (VKC_FEATURE_FLOAT16 | VKC_FEATURE_INT8)) {
    link(head_, arithmetic_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES);
    arithmetic_.shaderFloat16 = (features & VKC_FEATURE_FLOAT16) != 0;
    arithmetic_.shaderInt8 = (features & VKC_FEATURE_INT8) != 0;
  }
  if (features & VKC_FEATURE_INTEGER_DOT_PRODUCT) {
    link(head_, dotProduct_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
    dotProduct_.shaderIntegerDotProduct = VK_TRUE;
  }
  if (features & VKC_FEATURE_SUBGROUP_SIZE_CONTROL) {
    link(head_, sizeControl_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
    sizeControl_.subgroupSizeControl = sizeControl_.computeFullSubgroups = VK_TRUE;
  }
  if (features & VKC_FEATURE_YCBCR) {
    link(head_, ycbcr_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SAMPLER_YCBCR_CONVERSION_FEATURES);
    ycbcr_.samplerYcbcrConversion = VK_TRUE;
  }
  if (features & kPipelineStatistics) {
    link(head_, statistics_,
         VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR);
    statistics_.pipelineExecutableInfo = VK_TRUE;
  }
#ifdef VK_KHR_cooperative_matrix
  if (features & VKC_FEATURE_COOPERATIVE_MATRIX) {
    link(head_, memoryModel_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES);
    link(head_, matrix_, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
    memoryModel_.vulkanMemoryModel = matrix_.cooperativeMatrix = VK_TRUE;
  }
#endif
}

uint32_t FeatureChain::features() const {
  uint32_t features = 0;
  if (storage_.storageBuffer16BitAccess) features |= VKC_FEATURE_STORAGE16;
  if (arithmetic_.shaderFloat16) features |= VKC_FEATURE_FLOAT16;
  if (arithmetic_.shaderInt8) features |= VKC_FEATURE_INT8;
  if (dotProduct_.shaderIntegerDotProduct) features |= VKC_FEATURE_INTEGER_DOT_PRODUCT;
  if (sizeControl_.subgroupSizeControl && sizeControl_.computeFullSubgroups) {
    features |= VKC_FEATURE_SUBGROUP_SIZE_CONTROL;
  }
  if (ycbcr_.samplerYcbcrConversion) features |= VKC_FEATURE_YCBCR;
  if (statistics_.pipelineExecutableInfo) features |= kPipelineStatistics;
#ifdef VK_KHR_cooperative_matrix
  if (matrix_.cooperativeMatrix && memoryModel_.vulkanMemoryModel) {
    features |= VKC_FEATURE_COOPERATIVE_MATRIX;
  }
#endif
  return features;
}

vkc_status Capabilities::query(const Instance& instance, VkPhysicalDevice device) {
  instance.vkGetPhysicalDeviceProperties(device, &properties);
  instance.vkGetPhysicalDeviceMemoryProperties(device, &memory);
  apiVersion = std::min(instance.apiVersion, properties.apiVersion);
  if (apiVersion < VK_API_VERSION_1_1) {
    return fail(VKC_ERROR_NO_DEVICE, "%s has Vulkan 1.0, and vkc needs 1.1", properties.deviceName);
  }

  uint32_t count = 0;
  const auto enumerate = instance.vkEnumerateDeviceExtensionProperties;
  VKC_TRY(check(enumerate(device, nullptr, &count, nullptr), "list the extensions"));
  VKC_TRY(extensions.allocate(count));
  VKC_TRY(check(enumerate(device, nullptr, &count, extensions.data()), "list the extensions"));

  // A driver may be asked only about the structures that it knows.
  uint32_t known = UINT32_MAX;
  for (const Provider& provider : kProviders) {
    if (apiVersion < provider.coreSince && !offersExtension(provider.extension)) {
      known &= ~provider.features;
    }
  }
  FeatureChain chain(known);
  instance.vkGetPhysicalDeviceFeatures2(device, chain.head());
  features = chain.features() | (known & VKC_FEATURE_HARDWARE_BUFFER);

  VkPhysicalDeviceProperties2 head = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceFloatControlsProperties floats = {};
  if (known & VKC_FEATURE_FLOAT_CONTROLS) {
    link(head, floats, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
  }
  if (known & VKC_FEATURE_SUBGROUP_SIZE_CONTROL) {
    link(head, sizeControl, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
  }
  VkPhysicalDeviceShaderIntegerDotProductProperties dots = {};
  if (known & VKC_FEATURE_INTEGER_DOT_PRODUCT) {
    link(head, dots, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
  }
  link(head, subgroups, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  instance.vkGetPhysicalDeviceProperties2(device, &head);
  subgroups.pNext = sizeControl.pNext = nullptr;
  if (floats.shaderSignedZeroInfNanPreserveFloat32) features |= VKC_FEATURE_FLOAT_CONTROLS;
  if (!dots.integerDotProduct4x8BitPackedSignedAccelerated) {
    emulatedFeatures = features & VKC_FEATURE_INTEGER_DOT_PRODUCT;
  }
  acceleratesMixedDots = dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated != VK_FALSE;

#ifdef VK_KHR_cooperative_matrix
  if (has(VKC_FEATURE_COOPERATIVE_MATRIX)) return queryMatrixShapes(instance, device, matrixShapes);
#endif
  return VKC_OK;
}

bool Capabilities::offersExtension(const char* name) const {
  for (const VkExtensionProperties& extension : extensions) {
    if (std::strcmp(extension.extensionName, name) == 0) return true;
  }
  return false;
}

vkc_vulkan_needs Capabilities::needsOf(uint32_t wanted) const {
  vkc_vulkan_needs needs = {wanted};
  for (const Provider& provider : kProviders) {
    if ((wanted & provider.features) && apiVersion < provider.coreSince) {
      needs.extensions[needs.extension_count++] = provider.extension;
    }
  }
  // MoltenVK requires this one of every device.
  const char* portability = "VK_KHR_portability_subset";
  if (offersExtension(portability)) needs.extensions[needs.extension_count++] = portability;
  return needs;
}

bool Capabilities::promisesSubgroupSize(uint32_t size) const {
  return size >= sizeControl.minSubgroupSize && size <= sizeControl.maxSubgroupSize &&
         (canPinSubgroups() || sizeControl.minSubgroupSize == sizeControl.maxSubgroupSize);
}

uint32_t Capabilities::workgroupInvocations() const {
  return std::min(properties.limits.maxComputeWorkGroupInvocations,
                  properties.limits.maxComputeWorkGroupSize[0]);
}

}  // namespace vkc::lite
