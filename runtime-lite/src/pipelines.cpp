#include "runtime-lite/src/pipelines.h"

namespace vkc::lite {

VkDescriptorType descriptorTypeOf(vkb::DescriptorType type) {
  switch (type) {
    case vkb::DescriptorType::UniformBuffer:
      return VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
    case vkb::DescriptorType::StorageImage:
      return VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
    case vkb::DescriptorType::SampledImage:
      return VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
    default:
      return VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
  }
}

Pipelines::~Pipelines() {
  const DeviceFunctions& vk = context_.vk;
  for (const Entry& entry : entries_) {
    if (entry.pipeline) vk.vkDestroyPipeline(context_.device, entry.pipeline, nullptr);
    if (entry.layout) vk.vkDestroyPipelineLayout(context_.device, entry.layout, nullptr);
    if (entry.setLayout) vk.vkDestroyDescriptorSetLayout(context_.device, entry.setLayout, nullptr);
  }
}

void Pipelines::work(LoadProgress* progress) {
  for (uint32_t i = 0; status_ == VKC_OK && (i = next_++) < entries_.size();) {
    const vkb::Pipeline& source = *program_.pipelines()->Get(i);
    if (const vkc_status status = createPipeline(source, entries_[i]); status != VKC_OK) {
      keepFirstFailure(fail(status, "pipeline '%s': %s", source.name()->c_str(), lastError()));
    } else if (progress) {
      keepFirstFailure(progress->reach(LoadProgress::kPipelines, i + 1, entries_.size()));
    }
  }
}

void Pipelines::keepFirstFailure(vkc_status status) {
  vkc_status none = VKC_OK;
  if (status != VKC_OK && status_.compare_exchange_strong(none, status)) {
    message_.append("%s", lastError());
  }
}

vkc_status Pipelines::createLayouts(const vkb::Shader& shader, Entry& entry) const {
  Array<VkDescriptorSetLayoutBinding> bindings;
  VKC_TRY(bindings.allocate(shader.descriptors()->size()));
  for (uint32_t i = 0; i < bindings.size(); ++i) {
    bindings[i] = {i, descriptorTypeOf(shader.descriptors()->Get(i)->type()), 1,
                   VK_SHADER_STAGE_COMPUTE_BIT};
  }
  const VkDescriptorSetLayoutCreateInfo setInfo = {
      VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0, shader.descriptors()->size(),
      bindings.data()};
  VKC_TRY(context_.make(context_.vk.vkCreateDescriptorSetLayout, setInfo, entry.setLayout,
                        "create its descriptor layout"));
  const VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr,
                                           0, 1, &entry.setLayout};
  return context_.make(context_.vk.vkCreatePipelineLayout, info, entry.layout, "create its layout");
}

vkc_status Pipelines::createPipeline(const vkb::Pipeline& source, Entry& entry) const {
  const Capabilities& capabilities = context_.capabilities;
  VKC_TRY(createLayouts(*bundle_.root().shaders()->Get(source.shader()), entry));

  VkComputePipelineCreateInfo info = {VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO};
  info.layout = entry.layout;
  if (capabilities.has(kPipelineStatistics)) {
    info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  }
  // A device that cannot pin has this program only if the required size is its only one.
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pin = {
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr,
      source.required_subgroup_size()};
  if (pin.requiredSubgroupSize != 0 && capabilities.has(VKC_FEATURE_SUBGROUP_SIZE_CONTROL)) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (capabilities.canPinSubgroups()) info.stage.pNext = &pin;
  }

  Array<uint32_t> words;
  VKC_TRY(bundle_.readShader(source.shader(), words));
  return context_.compile(info, words.data(), words.size() * sizeof(uint32_t), cache_,
                          entry.pipeline, "compile it");
}

}  // namespace vkc::lite
