// Command buffers that are submitted in order, and the fence that tells when they have finished.
#pragma once

#include <chrono>

#include "runtime-lite/src/context.h"

namespace vkc::lite {

/// The stages and accesses on one side of a barrier.
struct Scope {
  VkPipelineStageFlags stages;
  VkAccessFlags accesses;
};

constexpr Scope kShaders = {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
constexpr Scope kTransfers = {VK_PIPELINE_STAGE_TRANSFER_BIT,
                              VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Scope kHost = {VK_PIPELINE_STAGE_HOST_BIT,
                         VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT};
/// Whatever else may be on the queue, the app's commands included.
constexpr Scope kAnyCommand = {VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                               VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};

constexpr Scope operator|(Scope a, Scope b) {
  return {a.stages | b.stages, a.accesses | b.accesses};
}

/// What is left of a time limit, which may be VKC_WAIT_FOREVER.
class Deadline {
 public:
  explicit Deadline(uint64_t timeoutNs) : timeoutNs_(timeoutNs) {}
  uint64_t remainingNs() const;

 private:
  uint64_t timeoutNs_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

class Commands {
 public:
  class Submission;

  explicit Commands(Context& context) : context_(context) {}
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  /// Waits for work that is still running.
  ~Commands();

  /// Makes room for `count` command buffers. If they `repeat`, each may be pending several times.
  [[nodiscard]] vkc_status create(uint32_t count, bool repeat = false);

  /// Ends the command buffer being recorded, if any, and begins the next.
  [[nodiscard]] vkc_status begin(bool startsSubmission = true);
  VkCommandBuffer current() const { return buffers_[begun_ - 1]; }
  void barrier(Scope before, Scope after) const;
  /// Puts the image in the general layout, with unknown contents, for `users`. If another image has
  /// used its memory, a barrier to `users` must come first.
  void discard(VkImage image, Scope users) const;
  [[nodiscard]] vkc_status end();
  /// Discards the recording.
  [[nodiscard]] vkc_status clear();

  /// Submits each command buffer once.
  [[nodiscard]] vkc_status submit(const vkc_vulkan_semaphores& wait = {},
                                  const vkc_vulkan_semaphores& signal = {});
  /// Submitted, and not yet seen to finish.
  bool pending() const { return pending_; }
  /// After any result but a timeout, nothing is pending.
  [[nodiscard]] vkc_status wait(uint64_t timeoutNs = VKC_WAIT_FOREVER, bool poll = false);

 private:
  vkc_status createFence();
  vkc_status resetFence();
  VkResult pollFence(uint64_t timeoutNs) const;

  Context& context_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  Array<VkCommandBuffer> buffers_;
  Array<bool> startsSubmission_;
  VkCommandBufferUsageFlags usage_ = 0;
  uint32_t begun_ = 0;
  bool pending_ = false;
};

/// Submits command buffers in any order, with one fence after them all. It holds the queue.
class Commands::Submission {
 public:
  Submission(Commands& commands, const vkc_vulkan_semaphores& wait,
             const vkc_vulkan_semaphores& signal)
      : commands_(commands), lock_(commands.context_), wait_(wait), signal_(signal) {}
  /// Waits for the GPU if some were submitted but the fence was not.
  ~Submission();

  [[nodiscard]] vkc_status begin();
  /// The command buffers from `first` up to `end`, or to the last.
  [[nodiscard]] vkc_status add(uint32_t first, uint32_t end = UINT32_MAX);
  /// One that holds so many `trips` of a loop.
  [[nodiscard]] vkc_status addOne(uint32_t buffer, uint32_t trips = 1);
  [[nodiscard]] vkc_status finish(bool signals);

 private:
  vkc_status flush(const vkc_vulkan_semaphores& signal, VkFence fence);

  Commands& commands_;
  const Context::QueueLock lock_;
  vkc_vulkan_semaphores wait_;
  const vkc_vulkan_semaphores signal_;
  /// schema/bundle.fbs promises no more trips of a loop in one submission.
  VkCommandBuffer batch_[64] = {};
  uint32_t trips_ = 0;
  uint32_t count_ = 0;
  bool lacksFence_ = false;
};

}  // namespace vkc::lite
