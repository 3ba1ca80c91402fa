// An app with its own Vulkan code and its own copy of volk shares a device and buffers with vkc.
#define VOLK_IMPLEMENTATION
#include <volk.h>

#include "tests/runtime/assertions.h"
#include "tests/runtime/sample_bundle.h"
#include "vkc/runtime_vulkan.h"

namespace vkc::test {
namespace {

constexpr VkDeviceSize kSlot = 256;

class Interop : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(succeeds(vkc_bundle_open_memory(file.data(), file.size(), &bundle)));
    ASSERT_NO_FATAL_FAILURE(createInstance());
    ASSERT_NO_FATAL_FAILURE(createDevice());
    createBuffer();
  }

  void TearDown() override {
    vkc_model_destroy(model);
    vkc_context_destroy(context);
    vkc_bundle_close(bundle);
    if (!app.device) return;
    vkDestroySemaphore(app.device, timeline, nullptr);
    vkDestroyCommandPool(app.device, pool, nullptr);
    vkDestroyBuffer(app.device, buffer, nullptr);
    vkFreeMemory(app.device, memory, nullptr);
    vkDestroyDevice(app.device, nullptr);
    vkDestroyDebugUtilsMessengerEXT(app.instance, messenger, nullptr);
    vkDestroyInstance(app.instance, nullptr);
  }

  void createInstance() {
    setenv("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true", 1);
    setenv("VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "true", 1);
    ASSERT_EQ(volkInitialize(), VK_SUCCESS);
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO};
    application.apiVersion = app.api_version = VK_API_VERSION_1_2;
    const char* layer = "VK_LAYER_KHRONOS_validation";
    const char* extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    const VkInstanceCreateInfo info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, nullptr, 0, &application, 1, &layer, 1, &extension};
    ASSERT_EQ(vkCreateInstance(&info, nullptr, &app.instance), VK_SUCCESS);
    volkLoadInstance(app.instance);
    app.get_instance_proc_addr = vkGetInstanceProcAddr;

    VkDebugUtilsMessengerCreateInfoEXT listener = {
        VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT, nullptr, 0,
        VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT};
    listener.pfnUserCallback = [](auto, auto, const auto* data, void*) -> VkBool32 {
      ADD_FAILURE() << data->pMessage;
      return VK_FALSE;
    };
    vkCreateDebugUtilsMessengerEXT(app.instance, &listener, nullptr, &messenger);
    uint32_t count = 1;
    ASSERT_GE(vkEnumeratePhysicalDevices(app.instance, &count, &app.physical_device), VK_SUCCESS);
  }

  void createDevice() {
    vkc_vulkan_needs needs;
    ASSERT_TRUE(succeeds(vkc_bundle_vulkan_needs(bundle, &app, &needs)));
    ASSERT_EQ(needs.features, VKC_FEATURE_SUBGROUP_SIZE_CONTROL);
    VkPhysicalDeviceSubgroupSizeControlFeatures sizeControl = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES, nullptr, VK_TRUE,
        VK_TRUE};
    const VkPhysicalDeviceTimelineSemaphoreFeatures features = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, &sizeControl, VK_TRUE};
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue = {
        VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, 0, 1, &priority};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features, 0, 1, &queue};
    info.enabledExtensionCount = needs.extension_count;
    info.ppEnabledExtensionNames = needs.extensions;
    ASSERT_EQ(vkCreateDevice(app.physical_device, &info, nullptr, &app.device), VK_SUCCESS);
    volkLoadDevice(app.device);
    vkGetDeviceQueue(app.device, 0, 0, &app.queue);
    app.enabled_features = needs.features;
    app.lock_queue = [](void* self) { ++static_cast<Interop*>(self)->locks; };
    app.unlock_queue = [](void* self) { ++static_cast<Interop*>(self)->unlocks; };
    app.queue_user_data = this;

    const VkCommandPoolCreateInfo poolInfo = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    vkCreateCommandPool(app.device, &poolInfo, nullptr, &pool);
    const VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                            VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo semaphoreInfo = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
    vkCreateSemaphore(app.device, &semaphoreInfo, nullptr, &timeline);
  }

  /// Three slots, in the first memory type, which on a software driver the host can map.
  void createBuffer() {
    const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, 3 * kSlot,
                                     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    vkCreateBuffer(app.device, &info, nullptr, &buffer);
    const VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, 4096};
    vkAllocateMemory(app.device, &allocation, nullptr, &memory);
    vkBindBufferMemory(app.device, buffer, memory, 0);
  }

  /// Submits the app's own commands, and does not wait.
  template <typename Record>
  void submit(const Record& record) {
    const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              nullptr, pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkCommandBuffer commands = VK_NULL_HANDLE;
    vkAllocateCommandBuffers(app.device, &info, &commands);
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    vkBeginCommandBuffer(commands, &begin);
    record(commands);
    vkEndCommandBuffer(commands);
    const VkSubmitInfo work = {
        VK_STRUCTURE_TYPE_SUBMIT_INFO, nullptr, 0, nullptr, nullptr, 1, &commands};
    ASSERT_EQ(vkQueueSubmit(app.queue, 1, &work, VK_NULL_HANDLE), VK_SUCCESS);
  }

  vkc_status load() {
    const vkc_status status = vkc_context_create_vulkan(&app, nullptr, &context);
    return status == VKC_OK ? vkc_model_load(context, bundle, &options, &model) : status;
  }

  const std::string file = SampleBundle().serialize();
  vkc_vulkan_device app = {sizeof app};
  vkc_model_options options = vkc_model_options_default();
  int locks = 0;
  int unlocks = 0;
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  VkCommandPool pool = VK_NULL_HANDLE;
  VkSemaphore timeline = VK_NULL_HANDLE;
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceMemory memory = VK_NULL_HANDLE;
  vkc_bundle* bundle = nullptr;
  vkc_context* context = nullptr;
  vkc_model* model = nullptr;
};

TEST_F(Interop, DataGoesFromTheAppsCommandsThroughTheModelAndBack) {
  ASSERT_TRUE(succeeds(load()));
  EXPECT_STRNE(vkc_model_program_name(model), "plain");
  const VkDescriptorBufferInfo input = {buffer, 0, kSlot};
  const VkDescriptorBufferInfo output = {buffer, kSlot, kSlot};
  vkc_method* bound = nullptr;
  ASSERT_TRUE(
      succeeds(vkc_method_bind_buffers(vkc_model_method(model, 0), &input, &output, &bound)));

  constexpr uint32_t kTwo = 0x40000000;
  submit([&](VkCommandBuffer commands) { vkCmdFillBuffer(commands, buffer, 0, kSlot, kTwo); });
  ASSERT_TRUE(succeeds(vkc_method_submit(bound)));
  submit([&](VkCommandBuffer commands) {
    const VkBufferCopy region = {kSlot, 2 * kSlot, kSlot};
    vkCmdCopyBuffer(commands, buffer, buffer, 1, &region);
  });
  ASSERT_TRUE(succeeds(vkc_method_wait(bound, VKC_WAIT_FOREVER)));
  vkQueueWaitIdle(app.queue);

  void* mapped = nullptr;
  ASSERT_EQ(vkMapMemory(app.device, memory, 2 * kSlot, kSlot, 0, &mapped), VK_SUCCESS);
  for (int i = 0; i < 32; ++i) EXPECT_EQ(static_cast<float*>(mapped)[i], 2 * (i % 4 + 1) + 10);
  EXPECT_TRUE(fails(vkc_method_get_output(bound, 0, mapped, kSlot), VKC_ERROR_INVALID_ARGUMENT,
                    "bound to a buffer of the app's"));
  vkc_method_unbind_buffers(bound);
  EXPECT_GT(locks, 0);
  EXPECT_EQ(locks, unlocks);
}

TEST_F(Interop, ARunWaitsForASemaphoreAndSignalsOne) {
  ASSERT_TRUE(succeeds(load()));
  const uint64_t values[] = {1, 2};
  const vkc_vulkan_semaphores wait = {1, &timeline, &values[0]};
  const vkc_vulkan_semaphores signal = {1, &timeline, &values[1]};
  vkc_method* width = vkc_model_method(model, 2);
  ASSERT_TRUE(succeeds(vkc_method_submit_vulkan(width, &wait, &signal)));
  EXPECT_EQ(vkc_method_wait(width, 50'000'000), VKC_ERROR_TIMEOUT);

  const VkSemaphoreSignalInfo go = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, timeline, 1};
  vkSignalSemaphore(app.device, &go);
  ASSERT_TRUE(succeeds(vkc_method_wait(width, VKC_WAIT_FOREVER)));
  const VkSemaphoreWaitInfo reached = {
      VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &timeline, &values[1]};
  constexpr uint64_t kMinuteNs = 60'000'000'000;
  EXPECT_EQ(vkWaitSemaphores(app.device, &reached, kMinuteNs), VK_SUCCESS);
}

TEST_F(Interop, ARunThatSignalsNeedsNoWaitToAdvance) {
  options.submission_budget_ns = 1;
  ASSERT_TRUE(succeeds(load()));
  vkc_method* forward = vkc_model_method(model, 0);
  const float x[32] = {};
  ASSERT_TRUE(succeeds(vkc_method_set_input(forward, 0, VKC_DTYPE_FLOAT32, x, sizeof x)));
  const uint64_t value = 1;
  const vkc_vulkan_semaphores signal = {1, &timeline, &value};
  ASSERT_TRUE(succeeds(vkc_method_submit_vulkan(forward, nullptr, &signal)));
  vkc_model_cancel(model);
  const VkSemaphoreWaitInfo reached = {
      VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &timeline, &value};
  constexpr uint64_t kMinuteNs = 60'000'000'000;
  EXPECT_EQ(vkWaitSemaphores(app.device, &reached, kMinuteNs), VK_SUCCESS);
  EXPECT_TRUE(succeeds(vkc_method_wait(forward, VKC_WAIT_FOREVER)));
}

TEST_F(Interop, UnsuitableBuffersAreRefused) {
  ASSERT_TRUE(succeeds(load()));
  vkc_method* bound = nullptr;
  const VkDescriptorBufferInfo small = {buffer, 0, 64};
  EXPECT_TRUE(fails(vkc_method_bind_buffers(vkc_model_method(model, 0), &small, nullptr, &bound),
                    VKC_ERROR_INVALID_ARGUMENT, "at least 128 bytes"));
  EXPECT_TRUE(fails(vkc_method_bind_buffers(vkc_model_method(model, 1), &small, nullptr, &bound),
                    VKC_ERROR_INVALID_ARGUMENT, "'amount' decides a size"));
}

TEST_F(Interop, TheAppsVolkIsUndisturbed) {
  const auto pointers = [] {
    return std::tuple(volkGetLoadedInstance(), volkGetLoadedDevice(), vkCreateDevice, vkQueueSubmit,
                      vkCreateDebugUtilsMessengerEXT);
  };
  const auto before = pointers();
  ASSERT_TRUE(succeeds(vkc_context_create(nullptr, &context)));
  EXPECT_EQ(pointers(), before);
}

}  // namespace
}  // namespace vkc::test
