// A GPU with one queue, which several models and threads share.
#pragma once

#include <mutex>

#include "runtime-lite/src/capabilities.h"

struct vkc_context {};

namespace vkc::lite {

constexpr VkImageSubresourceRange kWholeImage = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

class Context : public vkc_context, public Shared<Context> {
 public:
  ~Context();

  [[nodiscard]] vkc_status create(const vkc_vulkan_device& app, const vkc_context_options& options);

  const vkc_vulkan_gpu& gpu() const { return gpu_; }
  /// The bits that count in a timestamp of the queue; 0 if it has none.
  [[nodiscard]] vkc_status timestampBits(uint32_t& bits) const;

  void log(vkc_log_level level, const Text& message) const;

  /// Calls a vkCreate function. `handle` is left alone on failure, when Vulkan leaves it undefined.
  template <typename Create, typename Info, typename Handle>
  [[nodiscard]] vkc_status make(Create create, const Info& info, Handle& handle,
                                const char* action) const {
    Handle created = VK_NULL_HANDLE;
    VKC_TRY(check(create(device, &info, nullptr, &created), action));
    handle = created;
    return VKC_OK;
  }

  /// Makes a pipeline of the SPIR-V's `main`, with the layout and the options in `info`.
  [[nodiscard]] vkc_status compile(VkComputePipelineCreateInfo info, const uint32_t* spirv,
                                   size_t bytes, VkPipelineCache cache, VkPipeline& pipeline,
                                   const char* action) const {
    info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    info.stage.pName = "main";
    const VkShaderModuleCreateInfo moduleInfo = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                                 nullptr, 0, bytes, spirv};
    VKC_TRY(make(vk.vkCreateShaderModule, moduleInfo, info.stage.module, "load its shader"));
    VkPipeline created = VK_NULL_HANDLE;
    VkResult result = vk.vkCreateComputePipelines(device, cache, 1, &info, nullptr, &created);
    vk.vkDestroyShaderModule(device, info.stage.module, nullptr);
    // A driver may fail to compile, and yet return no error.
    if (result >= VK_SUCCESS && !created) result = VK_ERROR_UNKNOWN;
    VKC_TRY(check(result, action));
    pipeline = created;
    return VKC_OK;
  }

  /// Holds the queue for as long as it lives.
  class QueueLock {
   public:
    explicit QueueLock(Context& context);
    QueueLock(const QueueLock&) = delete;
    QueueLock& operator=(const QueueLock&) = delete;
    ~QueueLock();

    VkQueue queue() const { return context_.queue_; }

   private:
    Context& context_;
  };

  Instance instance;
  VkPhysicalDevice physicalDevice = VK_NULL_HANDLE;
  Capabilities capabilities;
  VkDevice device = VK_NULL_HANDLE;
  uint32_t queueFamily = 0;
  DeviceFunctions vk = {};

 private:
  vkc_status choosePhysicalDevice(const char* wanted);
  vkc_status listQueueFamilies(Array<VkQueueFamilyProperties>& families) const;
  vkc_status chooseQueueFamily();
  vkc_status createDevice();
  vkc_status borrowDevice();
  void describeGpu();

  vkc_vulkan_device app_ = {};
  vkc_context_options options_ = {};
  vkc_vulkan_gpu gpu_ = {};
  std::mutex queueMutex_;
  VkQueue queue_ = VK_NULL_HANDLE;
};

}  // namespace vkc::lite
