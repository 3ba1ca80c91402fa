// Is the display smooth while a model runs? `vkc-bench-display MODEL.vkb BUDGET_MS [SECONDS]` lends
// vkc its device and queue, and draws at 60 Hz on that queue while another thread runs the model.
// It prints how long the frames waited, what the budget cost the model, and how soon a cancel ends.
#define VOLK_IMPLEMENTATION
#include <volk.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "vkc/runtime_vulkan.h"

namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr Milliseconds kFrameTime(1000.0 / 60);
/// A frame fills as many bytes as a screen of 1080p has.
constexpr VkDeviceSize kScreenBytes = VkDeviceSize{1920} * 1080 * 4;
constexpr int kCancels = 5;

void require(bool holds, const char* message) {
  if (holds) return;
  std::fprintf(stderr, "vkc-bench-display: %s\n", message);
  std::_Exit(1);
}

void must(vkc_status status) { require(status == VKC_OK, vkc_last_error()); }
void must(VkResult result) { require(result >= VK_SUCCESS, "a call of Vulkan failed"); }

double msSince(Clock::time_point start) { return Milliseconds(Clock::now() - start).count(); }

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values[std::min(static_cast<size_t>(share * static_cast<double>(values.size())),
                         values.size() - 1)];
}

/// It enables no optional feature, so the bundle's plainest program is the one that runs.
class App {
 public:
  App() {
    createDevice();
    recordFrame();
  }

  const vkc_vulkan_device& vulkan() const { return vulkan_; }

  /// Gives the milliseconds from wanting the queue to seeing the frame finished.
  double drawFrame() {
    const Clock::time_point start = Clock::now();
    const VkSubmitInfo work = {
        VK_STRUCTURE_TYPE_SUBMIT_INFO, nullptr, 0, nullptr, nullptr, 1, &frame_};
    {
      const std::lock_guard lock(queueMutex_);
      must(vkQueueSubmit(vulkan_.queue, 1, &work, fence_));
    }
    must(vkWaitForFences(vulkan_.device, 1, &fence_, VK_TRUE, UINT64_MAX));
    must(vkResetFences(vulkan_.device, 1, &fence_));
    return msSince(start);
  }

 private:
  void createDevice() {
    must(volkInitialize());
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO};
    application.apiVersion = vulkan_.api_version = VK_API_VERSION_1_1;
    const VkInstanceCreateInfo instanceInfo = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, nullptr, 0,
                                               &application};
    must(vkCreateInstance(&instanceInfo, nullptr, &vulkan_.instance));
    volkLoadInstance(vulkan_.instance);
    uint32_t count = 1;
    must(vkEnumeratePhysicalDevices(vulkan_.instance, &count, &vulkan_.physical_device));
    require(count == 1, "there is no GPU");
    VkQueueFamilyProperties first = {};
    vkGetPhysicalDeviceQueueFamilyProperties(vulkan_.physical_device, &count, &first);
    require((first.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0, "the first queue cannot compute");

    const float priority = 1;
    const VkDeviceQueueCreateInfo queue = {
        VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, 0, 1, &priority};
    const VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, nullptr, 0, 1, &queue};
    must(vkCreateDevice(vulkan_.physical_device, &info, nullptr, &vulkan_.device));
    vkGetDeviceQueue(vulkan_.device, 0, 0, &vulkan_.queue);
    vulkan_.lock_queue = [](void* mutex) { static_cast<std::mutex*>(mutex)->lock(); };
    vulkan_.unlock_queue = [](void* mutex) { static_cast<std::mutex*>(mutex)->unlock(); };
    vulkan_.queue_user_data = &queueMutex_;
  }

  VkBuffer createScreen() const {
    const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, kScreenBytes,
                                     VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer screen = VK_NULL_HANDLE;
    must(vkCreateBuffer(vulkan_.device, &info, nullptr, &screen));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(vulkan_.device, screen, &needs);
    VkPhysicalDeviceMemoryProperties types;
    vkGetPhysicalDeviceMemoryProperties(vulkan_.physical_device, &types);
    // Vulkan promises every buffer a type that is on the device.
    uint32_t type = 0;
    while ((needs.memoryTypeBits >> type & 1) == 0 ||
           (types.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0) {
      ++type;
    }
    const VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr,
                                             needs.size, type};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    must(vkAllocateMemory(vulkan_.device, &allocation, nullptr, &memory));
    must(vkBindBufferMemory(vulkan_.device, screen, memory, 0));
    return screen;
  }

  void recordFrame() {
    const VkCommandPoolCreateInfo poolInfo = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO};
    info.commandBufferCount = 1;
    must(vkCreateCommandPool(vulkan_.device, &poolInfo, nullptr, &info.commandPool));
    must(vkAllocateCommandBuffers(vulkan_.device, &info, &frame_));
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    must(vkBeginCommandBuffer(frame_, &begin));
    vkCmdFillBuffer(frame_, createScreen(), 0, kScreenBytes, 0);
    must(vkEndCommandBuffer(frame_));
    const VkFenceCreateInfo fenceInfo = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    must(vkCreateFence(vulkan_.device, &fenceInfo, nullptr, &fence_));
  }

  vkc_vulkan_device vulkan_ = {sizeof vulkan_};
  std::mutex queueMutex_;
  VkCommandBuffer frame_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
};

/// With zeros for its inputs, and after the runs in which the runtime learns the times.
vkc_model* loadWarm(vkc_context* context, vkc_bundle* bundle, double budgetMs) {
  vkc_model_options options = vkc_model_options_default();
  options.submission_budget_ns = static_cast<uint64_t>(budgetMs * 1e6);
  vkc_model* model = nullptr;
  must(vkc_model_load(context, bundle, &options, &model));
  vkc_method* method = vkc_model_method(model, 0);
  for (uint32_t i = 0; i < vkc_method_input_count(method); ++i) {
    const vkc_tensor_info& input = *vkc_method_input(method, i);
    void* data = nullptr;
    must(vkc_method_map_input(method, i, &data));
    std::memset(data, 0, input.element_count * input.gpu_element_size);
  }
  for (int run = 0; run < 2; ++run) must(vkc_method_run(method));
  return model;
}

/// Prints the frames' waits, and gives the median time of a run.
double runWhileDrawing(App& app, vkc_model* model, double seconds, const char* title) {
  std::atomic<bool> done = false;
  std::vector<double> waits;
  std::thread display([&] {
    do {
      const Clock::time_point start = Clock::now();
      waits.push_back(app.drawFrame());
      std::this_thread::sleep_until(start + kFrameTime);
    } while (!done);
  });
  std::vector<double> runs;
  const Clock::time_point begin = Clock::now();
  do {
    const Clock::time_point start = Clock::now();
    must(vkc_method_run(vkc_model_method(model, 0)));
    runs.push_back(msSince(start));
  } while (msSince(begin) < seconds * 1000);
  done = true;
  display.join();
  std::printf("%-12s a run takes %.2f ms; of %zu frames, half wait %.2f ms and 99%% %.2f ms\n",
              title, quantile(runs, 0.5), waits.size(), quantile(waits, 0.5),
              quantile(waits, 0.99));
  return quantile(runs, 0.5);
}

/// The milliseconds from a cancel to the end of the run.
double timeCancel(vkc_model* model, double afterMs) {
  vkc_method* method = vkc_model_method(model, 0);
  must(vkc_method_submit(method));
  vkc_status status = vkc_method_wait(method, static_cast<uint64_t>(afterMs * 1e6));
  const Clock::time_point start = Clock::now();
  vkc_model_cancel(model);
  if (status == VKC_ERROR_TIMEOUT) status = vkc_method_wait(method, VKC_WAIT_FOREVER);
  const double waited = msSince(start);
  must(status == VKC_ERROR_CANCELLED ? vkc_model_reset(model) : status);
  return waited;
}

}  // namespace

int main(int count, char** arguments) {
  const double budgetMs = count > 2 ? std::strtod(arguments[2], nullptr) : 0;
  const double seconds = count > 3 ? std::strtod(arguments[3], nullptr) : 10;
  if (count > 4 || !(budgetMs > 0 && budgetMs < 1e6) || !(seconds > 0)) {
    std::fputs("usage: vkc-bench-display MODEL.vkb BUDGET_MS [SECONDS]\n", stderr);
    return 2;
  }
  vkc_bundle* bundle = nullptr;
  must(vkc_bundle_open_file(arguments[1], &bundle));
  App app;
  vkc_context* context = nullptr;
  must(vkc_context_create_vulkan(&app.vulkan(), nullptr, &context));

  vkc_model* model = loadWarm(context, bundle, 0);
  std::printf("%s on %s\n", vkc_model_program_name(model), vkc_context_device_name(context));
  const double wholeMs = runWhileDrawing(app, model, seconds, "no budget");
  vkc_model_destroy(model);
  model = loadWarm(context, bundle, budgetMs);
  const double pacedMs = runWhileDrawing(app, model, seconds, "the budget");
  double slowestCancel = 0;
  for (int i = 1; i <= kCancels; ++i) {
    slowestCancel = std::max(slowestCancel, timeCancel(model, pacedMs * i / (kCancels + 2)));
  }
  std::printf("the budget costs %.1f%%, and the slowest of %d cancels takes %.2f ms\n",
              100 * (pacedMs / wholeMs - 1), kCancels, slowestCancel);
  vkc_model_destroy(model);
  vkc_context_destroy(context);
  vkc_bundle_close(bundle);
}
