#include "runtime-lite/src/context.h"

#include <cstring>

namespace vkc::lite {
namespace {

/// Higher is likelier to be fast. Vulkan 1.0 is a last resort, which ends in a message.
int rankOf(const VkPhysicalDeviceProperties& properties) {
  if (properties.apiVersion < VK_API_VERSION_1_1) return 0;
  switch (properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
      return 4;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
      return 3;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
      return 1;
    default:
      return 2;
  }
}

}  // namespace

Context::~Context() {
  if (device && instance.owned) vk.vkDestroyDevice(device, nullptr);
}

vkc_status Context::create(const vkc_vulkan_device& app, const vkc_context_options& options) {
  options_ = options;
  if (app.instance) {
    app_ = app;
    VKC_TRY(borrowDevice());
  } else {
    VKC_TRY(instance.create(app.get_instance_proc_addr));
    VKC_TRY(choosePhysicalDevice(options.device));
    VKC_TRY(capabilities.query(instance, physicalDevice));
    if (!options.pipeline_statistics) capabilities.features &= ~kPipelineStatistics;
    VKC_TRY(chooseQueueFamily());
    VKC_TRY(createDevice());
  }
  describeGpu();
  log(VKC_LOG_INFO, Text().append("using %s", capabilities.properties.deviceName));
  return VKC_OK;
}

vkc_status Context::choosePhysicalDevice(const char* wanted) {
  uint32_t count = 0;
  const VkResult result = instance.vkEnumeratePhysicalDevices(instance.handle, &count, nullptr);
  if (result != VK_ERROR_INITIALIZATION_FAILED) VKC_TRY(check(result, "list the GPUs"));
  if (result < VK_SUCCESS || count == 0) {
    return fail(VKC_ERROR_NO_DEVICE,
                "no Vulkan driver has a GPU; install your GPU's driver, or Mesa's lavapipe to run "
                "on the CPU");
  }
  Array<VkPhysicalDevice> devices;
  VKC_TRY(devices.allocate(count));
  VKC_TRY(check(instance.vkEnumeratePhysicalDevices(instance.handle, &count, devices.data()),
                "list the GPUs"));

  Text listing;
  int bestRank = -1;
  for (uint32_t i = 0; i < count; ++i) {
    VkPhysicalDeviceProperties properties;
    instance.vkGetPhysicalDeviceProperties(devices[i], &properties);
    listing.separate(", ").append("%u (%s)", i, properties.deviceName);
    if (wanted && wanted[0]) {
      // One digit is always an index, since most names have digits too.
      const bool isIndex = wanted[0] >= '0' && wanted[0] <= '9' && !wanted[1];
      if (isIndex ? i + '0' != static_cast<uint32_t>(wanted[0])
                  : !std::strstr(properties.deviceName, wanted)) {
        continue;
      }
    }
    if (rankOf(properties) > bestRank) {
      bestRank = rankOf(properties);
      physicalDevice = devices[i];
    }
  }
  if (physicalDevice) return VKC_OK;
  return fail(VKC_ERROR_NO_DEVICE, "no GPU matches '%s'; the choices are %s", wanted ? wanted : "",
              listing.str());
}

vkc_status Context::listQueueFamilies(Array<VkQueueFamilyProperties>& families) const {
  uint32_t count = 0;
  instance.vkGetPhysicalDeviceQueueFamilyProperties(physicalDevice, &count, nullptr);
  VKC_TRY(families.allocate(count));
  instance.vkGetPhysicalDeviceQueueFamilyProperties(physicalDevice, &count, families.data());
  return VKC_OK;
}

vkc_status Context::timestampBits(uint32_t& bits) const {
  Array<VkQueueFamilyProperties> families;
  VKC_TRY(listQueueFamilies(families));
  bits = families[queueFamily].timestampValidBits;
  return VKC_OK;
}

vkc_status Context::chooseQueueFamily() {
  Array<VkQueueFamilyProperties> families;
  VKC_TRY(listQueueFamilies(families));
  for (queueFamily = 0; queueFamily < families.size(); ++queueFamily) {
    if (families[queueFamily].queueFlags & VK_QUEUE_COMPUTE_BIT) return VKC_OK;
  }
  return fail(VKC_ERROR_NO_DEVICE, "%s has no compute queue", capabilities.properties.deviceName);
}

vkc_status Context::createDevice() {
  const float priority = 0.5F;
  VkDeviceQueueCreateInfo queueInfo = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO};
  queueInfo.queueFamilyIndex = queueFamily;
  queueInfo.queueCount = 1;
  queueInfo.pQueuePriorities = &priority;

  FeatureChain features(capabilities.features);
  const vkc_vulkan_needs needs = capabilities.needsOf(capabilities.features);
  VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, features.head()};
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queueInfo;
  info.enabledExtensionCount = needs.extension_count;
  info.ppEnabledExtensionNames = needs.extensions;

  VkDevice created = VK_NULL_HANDLE;
  VKC_TRY(check(instance.vkCreateDevice(physicalDevice, &info, nullptr, &created), "open the GPU"));
  device = created;
  instance.loadDeviceFunctions(device, vk);
  vk.vkGetDeviceQueue(device, queueFamily, 0, &queue_);
  return VKC_OK;
}

vkc_status Context::borrowDevice() {
  if (!app_.physical_device || !app_.device || !app_.queue ||
      !app_.lock_queue != !app_.unlock_queue) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "an instance must come with a physical device, a device, a queue, and both lock "
                "functions or neither");
  }
  VKC_TRY(instance.borrow(app_.get_instance_proc_addr, app_.instance, app_.api_version));
  physicalDevice = app_.physical_device;
  VKC_TRY(capabilities.query(instance, physicalDevice));
  capabilities.features &= app_.enabled_features & ~kPipelineStatistics;
  device = app_.device;
  queueFamily = app_.queue_family_index;
  queue_ = app_.queue;
  instance.loadDeviceFunctions(device, vk);
  return VKC_OK;
}

void Context::describeGpu() {
  const Capabilities& has = capabilities;
  gpu_ = {instance.vkGetInstanceProcAddr, instance.handle, physicalDevice};
  gpu_.features = has.features & ~kPipelineStatistics;
  gpu_.emulated_features = has.features & has.emulatedFeatures;
  gpu_.min_subgroup_size = has.sizeControl.minSubgroupSize;
  gpu_.max_subgroup_size = has.sizeControl.maxSubgroupSize;
  for (uint32_t size = 1; size != 0; size <<= 1) {
    if (has.promisesSubgroupSize(size)) gpu_.subgroup_sizes |= size;
  }
  if (has.canPinSubgroups())
    gpu_.max_pinned_subgroups = has.sizeControl.maxComputeWorkgroupSubgroups;
  gpu_.matrix_shape_count = has.matrixShapes.size();
  gpu_.matrix_shapes = has.matrixShapes.data();
}

void Context::log(vkc_log_level level, const Text& message) const {
  if (options_.log) options_.log(options_.log_user_data, level, message.str());
}

Context::QueueLock::QueueLock(Context& context) : context_(context) {
  context.queueMutex_.lock();
  if (context.app_.lock_queue) context.app_.lock_queue(context.app_.queue_user_data);
}

Context::QueueLock::~QueueLock() {
  if (context_.app_.unlock_queue) context_.app_.unlock_queue(context_.app_.queue_user_data);
  context_.queueMutex_.unlock();
}

}  // namespace vkc::lite
