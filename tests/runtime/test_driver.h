// Stands between runtime-lite and the real driver. It watches every call, fails chosen ones, and
// imitates other devices. A function that it does not watch is withheld.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "vkc/runtime_vulkan.h"

namespace vkc::test {

/// One exists at a time.
class TestDriver {
 public:
  TestDriver();
  ~TestDriver();

  static PFN_vkGetInstanceProcAddr entryPoint();

  // Set these before the context is created.

  /// Runs under the validation layer, any message from which fails the test.
  bool validate = true;
  uint32_t apiVersion = VK_API_VERSION_1_3;
  /// The host sees a copy of mapped memory, which only a flush or an invalidation updates.
  bool nonCoherent = false;
  std::function<void(VkPhysicalDeviceProperties&)> editProperties;
  std::function<void(VkPhysicalDeviceSubgroupSizeControlProperties&)> editSizeControl;
  std::function<void(VkMemoryRequirements&)> editImageNeeds;
  /// What the device says of its integer dot products.
  bool fastDotProducts = false;
  bool fastMixedDotProducts = false;
  bool timestamps = true;

  /// Sees each call that can fail. Any result but VK_SUCCESS is returned in place of the call's.
  std::function<VkResult(const std::string& function)> inject;
  std::function<VkResult(const VkComputePipelineCreateInfo&)> onPipeline;
  /// Sees each batch that is submitted.
  std::function<void(const VkSubmitInfo&)> onSubmit;
  /// The GPU's clock: replaces the value of each timestamp that is read.
  std::function<uint64_t(uint32_t query)> timestamp;
  /// Sees mapped memory as it is invalidated.
  std::function<void(std::string& bytes)> onInvalidate;

  /// It is held while the callbacks run.
  std::mutex mutex;
  std::map<std::string, int> calls;
  /// Created and not destroyed.
  int liveObjects = 0;
  size_t initialCacheBytes = 0;
  VkDeviceSize largestMapping = 0;

  struct BoundImage {
    VkDeviceMemory memory;
    VkDeviceSize begin;
    VkDeviceSize end;
  };
  /// In the order of their creation.
  std::vector<BoundImage> images;
};

}  // namespace vkc::test
