#include "runtime-lite/src/commands.h"

#include <algorithm>
#include <iterator>

namespace vkc::lite {
namespace {

constexpr uint32_t kMaxSemaphores = 16;

}  // namespace

uint64_t Deadline::remainingNs() const {
  if (timeoutNs_ == VKC_WAIT_FOREVER) return VKC_WAIT_FOREVER;
  const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start_;
  return timeoutNs_ - std::min<uint64_t>(timeoutNs_, elapsed.count());
}

Commands::~Commands() {
  if (pending_) static_cast<void>(wait());
  if (fence_) context_.vk.vkDestroyFence(context_.device, fence_, nullptr);
  if (pool_) context_.vk.vkDestroyCommandPool(context_.device, pool_, nullptr);
}

vkc_status Commands::create(uint32_t count, bool repeat) {
  const DeviceFunctions& vk = context_.vk;
  usage_ = repeat ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT : 0;
  VKC_TRY(createFence());
  const VkCommandPoolCreateInfo poolInfo = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0,
                                            context_.queueFamily};
  VKC_TRY(context_.make(vk.vkCreateCommandPool, poolInfo, pool_, "create a command pool"));
  VKC_TRY(buffers_.allocate(count));
  VKC_TRY(startsSubmission_.allocate(count));
  const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                            pool_, VK_COMMAND_BUFFER_LEVEL_PRIMARY, count};
  return check(vk.vkAllocateCommandBuffers(context_.device, &info, buffers_.data()),
               "allocate command buffers");
}

vkc_status Commands::createFence() {
  const VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  return context_.make(context_.vk.vkCreateFence, info, fence_, "create a fence");
}

vkc_status Commands::resetFence() {
  if (!fence_) return createFence();
  const VkResult result = context_.vk.vkResetFences(context_.device, 1, &fence_);
  if (result != VK_ERROR_UNKNOWN) return check(result, "reset a fence");
  // Turnip, over Mesa's stub of the kernel driver, can create a fence but not reset one.
  context_.vk.vkDestroyFence(context_.device, fence_, nullptr);
  fence_ = VK_NULL_HANDLE;
  return createFence();
}

vkc_status Commands::begin(bool startsSubmission) {
  if (begun_ > 0) VKC_TRY(end());
  startsSubmission_[begun_] = startsSubmission;
  const VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                         usage_};
  return check(context_.vk.vkBeginCommandBuffer(buffers_[begun_++], &info), "record commands");
}

void Commands::barrier(Scope before, Scope after) const {
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, before.accesses,
                                   after.accesses};
  context_.vk.vkCmdPipelineBarrier(current(), before.stages, after.stages, 0, 1, &barrier, 0,
                                   nullptr, 0, nullptr);
}

void Commands::discard(VkImage image, Scope users) const {
  VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER};
  barrier.dstAccessMask = users.accesses;
  barrier.newLayout = VK_IMAGE_LAYOUT_GENERAL;
  barrier.srcQueueFamilyIndex = barrier.dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED;
  barrier.image = image;
  barrier.subresourceRange = kWholeImage;
  context_.vk.vkCmdPipelineBarrier(current(), users.stages, users.stages, 0, 0, nullptr, 0, nullptr,
                                   1, &barrier);
}

vkc_status Commands::end() {
  return check(context_.vk.vkEndCommandBuffer(current()), "record commands");
}

vkc_status Commands::clear() {
  begun_ = 0;
  return check(context_.vk.vkResetCommandPool(context_.device, pool_, 0), "reset commands");
}

vkc_status Commands::submit(const vkc_vulkan_semaphores& wait,
                            const vkc_vulkan_semaphores& signal) {
  Submission submission(*this, wait, signal);
  VKC_TRY(submission.begin());
  VKC_TRY(submission.add(0));
  return submission.finish(/*signals=*/true);
}

Commands::Submission::~Submission() {
  if (lacksFence_) commands_.context_.vk.vkQueueWaitIdle(lock_.queue());
}

vkc_status Commands::Submission::begin() {
  if (std::max(wait_.count, signal_.count) > kMaxSemaphores || (wait_.count && !wait_.semaphores) ||
      (signal_.count && !signal_.semaphores)) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "a list of semaphores is null or longer than 16");
  }
  return commands_.resetFence();
}

vkc_status Commands::Submission::add(uint32_t first, uint32_t end) {
  for (uint32_t i = first; i < std::min(end, commands_.begun_); ++i) VKC_TRY(addOne(i));
  return VKC_OK;
}

vkc_status Commands::Submission::addOne(uint32_t buffer, uint32_t trips) {
  if (trips_ + trips > std::size(batch_) || (count_ > 0 && commands_.startsSubmission_[buffer])) {
    VKC_TRY(flush({}, VK_NULL_HANDLE));
    trips_ = 0;
  }
  trips_ += trips;
  batch_[count_++] = commands_.buffers_[buffer];
  return VKC_OK;
}

vkc_status Commands::Submission::finish(bool signals) {
  VKC_TRY(flush(signals ? signal_ : vkc_vulkan_semaphores{}, commands_.fence_));
  commands_.pending_ = true;
  return VKC_OK;
}

vkc_status Commands::Submission::flush(const vkc_vulkan_semaphores& signal, VkFence fence) {
  const vkc_vulkan_semaphores wait = std::exchange(wait_, {});
  VkPipelineStageFlags stages[kMaxSemaphores];
  std::fill_n(stages, wait.count, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
  const VkTimelineSemaphoreSubmitInfo timeline = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                  nullptr,
                                                  wait.values ? wait.count : 0,
                                                  wait.values,
                                                  signal.values ? signal.count : 0,
                                                  signal.values};
  VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO};
  if (wait.values || signal.values) info.pNext = &timeline;
  info.commandBufferCount = std::exchange(count_, 0);
  info.pCommandBuffers = batch_;
  info.waitSemaphoreCount = wait.count;
  info.pWaitSemaphores = wait.semaphores;
  info.pWaitDstStageMask = stages;
  info.signalSemaphoreCount = signal.count;
  info.pSignalSemaphores = signal.semaphores;
  VKC_TRY(
      check(commands_.context_.vk.vkQueueSubmit(lock_.queue(), 1, &info, fence), "submit work"));
  lacksFence_ = fence == VK_NULL_HANDLE;
  return VKC_OK;
}

VkResult Commands::pollFence(uint64_t timeoutNs) const {
  const Deadline deadline(timeoutNs);
  while (true) {
    const VkResult result = context_.vk.vkGetFenceStatus(context_.device, fence_);
    if (result != VK_NOT_READY) return result;
    if (deadline.remainingNs() == 0) return VK_TIMEOUT;
  }
}

vkc_status Commands::wait(uint64_t timeoutNs, bool poll) {
  VkResult result = VK_SUCCESS;
  // Some drivers cap the time limit, even the one that means none.
  do {
    result = poll ? pollFence(timeoutNs)
                  : context_.vk.vkWaitForFences(context_.device, 1, &fence_, VK_TRUE, timeoutNs);
  } while (result == VK_TIMEOUT && timeoutNs == VKC_WAIT_FOREVER);
  if (result == VK_TIMEOUT) return fail(VKC_ERROR_TIMEOUT, "the run has not finished yet");

  pending_ = false;
  if (result != VK_SUCCESS) {
    // The work may still be running, and the caller is about to free what it uses.
    const Context::QueueLock lock(context_);
    context_.vk.vkQueueWaitIdle(lock.queue());
  }
  return check(result, "wait for the GPU");
}

}  // namespace vkc::lite
