// A program's pipelines, which several threads compile at once.
#pragma once

#include <atomic>

#include "runtime-lite/src/bundle.h"
#include "runtime-lite/src/context.h"
#include "runtime-lite/src/load_progress.h"

namespace vkc::lite {

VkDescriptorType descriptorTypeOf(vkb::DescriptorType type);

class Pipelines {
 public:
  struct Entry {
    VkDescriptorSetLayout setLayout = VK_NULL_HANDLE;
    VkPipelineLayout layout = VK_NULL_HANDLE;
    VkPipeline pipeline = VK_NULL_HANDLE;
  };

  Pipelines(const Context& context, const Bundle& bundle, const vkb::Program& program)
      : context_(context), bundle_(bundle), program_(program) {}
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines();

  /// Creates them all. The calling thread does `meanwhile` first, and then helps.
  template <typename Work>
  [[nodiscard]] vkc_status create(VkPipelineCache cache, LoadProgress& progress,
                                  const Work& meanwhile) {
    cache_ = cache;
    VKC_TRY(entries_.allocate(program_.pipelines()->size()));
    {
      const Workers workers(
          entries_.size(), [](void* self) { static_cast<Pipelines*>(self)->work(nullptr); }, this);
      keepFirstFailure(meanwhile());
      work(&progress);
    }
    if (status_ != VKC_OK) return fail(status_, "%s", message_.str());
    return progress.reach(LoadProgress::kPipelines, 1, 1);
  }

  const Entry& operator[](uint32_t index) const { return entries_[index]; }

 private:
  /// Only the calling thread has a `progress`.
  void work(LoadProgress* progress);
  void keepFirstFailure(vkc_status status);
  vkc_status createLayouts(const vkb::Shader& shader, Entry& entry) const;
  vkc_status createPipeline(const vkb::Pipeline& source, Entry& entry) const;

  const Context& context_;
  const Bundle& bundle_;
  const vkb::Program& program_;
  VkPipelineCache cache_ = VK_NULL_HANDLE;
  Array<Entry> entries_;
  std::atomic<uint32_t> next_{0};
  std::atomic<vkc_status> status_{VKC_OK};
  Text message_;
};

}  // namespace vkc::lite
