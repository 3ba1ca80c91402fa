// What a GPU offers, and how to enable it.
#pragma once

#include "runtime-lite/src/functions.h"
#include "runtime-lite/src/ownership.h"
#include "schema/bundle_generated.h"
#include "vkc/runtime_vulkan.h"

namespace vkc::lite {

/// A feature beside those of vkc_feature, which only the profiler asks for.
constexpr uint32_t kPipelineStatistics = 1U << 30;

/// Vulkan's feature structures, chained. It points into itself, so it cannot be copied.
class FeatureChain {
 public:
  /// Links the structures of `features`, with just those features set.
  explicit FeatureChain(uint32_t features);
  FeatureChain(const FeatureChain&) = delete;
  FeatureChain& operator=(const FeatureChain&) = delete;

  VkPhysicalDeviceFeatures2* head() { return &head_; }
  /// The features that are set, once a driver has filled the chain in.
  uint32_t features() const;

 private:
  VkPhysicalDeviceFeatures2 head_ = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures storage_ = {};
  VkPhysicalDeviceShaderFloat16Int8Features arithmetic_ = {};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dotProduct_ = {};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizeControl_ = {};
  VkPhysicalDeviceSamplerYcbcrConversionFeatures ycbcr_ = {};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics_ = {};
#ifdef VK_KHR_cooperative_matrix
  VkPhysicalDeviceVulkanMemoryModelFeatures memoryModel_ = {};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix_ = {};
#endif
};

struct Capabilities {
  [[nodiscard]] vkc_status query(const Instance& instance, VkPhysicalDevice device);

  bool has(uint32_t wanted) const { return (features & wanted) == wanted; }
  bool offersExtension(const char* name) const;
  /// `wanted` with the extensions to enable for it.
  vkc_vulkan_needs needsOf(uint32_t wanted) const;

  /// A compute pipeline can be given a required subgroup size.
  bool canPinSubgroups() const {
    return has(VKC_FEATURE_SUBGROUP_SIZE_CONTROL) &&
           (sizeControl.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  }
  /// Compute shaders can rely on subgroups of `size`: it can be pinned, or is the only one.
  bool promisesSubgroupSize(uint32_t size) const;
  /// VkSubgroupFeatureFlags of compute shaders.
  uint32_t subgroupOperations() const {
    return (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0
               ? subgroups.supportedOperations
               : 0;
  }
  /// The largest one-dimensional workgroup.
  uint32_t workgroupInvocations() const;

  /// The lower of the instance's version and the device's.
  uint32_t apiVersion = 0;
  /// vkc_feature bits. In a context, those that are enabled.
  uint32_t features = 0;
  /// Those that work, but no faster than a program that does without them.
  uint32_t emulatedFeatures = 0;
  /// Dot products of unsigned by signed bytes may be fast where those of signed ones are emulated.
  bool acceleratesMixedDots = false;
  VkPhysicalDeviceProperties properties = {};
  VkPhysicalDeviceMemoryProperties memory = {};
  VkPhysicalDeviceSubgroupProperties subgroups = {};
  /// Zeros if the driver does not say.
  VkPhysicalDeviceSubgroupSizeControlProperties sizeControl = {};
  Array<vkc_matrix_shape> matrixShapes;
  Array<VkExtensionProperties> extensions;
};

}  // namespace vkc::lite
