// A Vulkan layer that keeps what the driver makes of each compute pipeline, and lists the
// dispatches. It is for drivers that execute nothing, and for programs with one device.
//
// A pipeline goes to $VKC_CAPTURE_CACHE/HASH, unless that file is there already; then the driver
// never sees it. The file is a series of sections, each under a line "#### name". Each dispatch is
// a line of $VKC_CAPTURE_LOG: the hash, three counts of workgroups, and the push constants' words.
// While a pipeline compiles, its SPIR-V is $VKC_CAPTURE_LOG.HASH, which stays if the driver fails.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "tests/layer/layer.h"

namespace {

// The app's handles point to these: a module to its SPIR-V, and a pipeline to its hash.
using Module = std::vector<uint32_t>;
using Pipeline = std::string;

struct Recording {
  const Pipeline* pipeline = nullptr;
  std::vector<uint32_t> pushConstants;
};
thread_local std::map<VkCommandBuffer, Recording> recordings;

std::string logPath() { return std::getenv("VKC_CAPTURE_LOG"); }

VkResult createModule(VkDevice, const VkShaderModuleCreateInfo* info, const VkAllocationCallbacks*,
                      VkShaderModule* module) {
  *module = reinterpret_cast<VkShaderModule>(
      new Module(info->pCode, info->pCode + info->codeSize / sizeof(uint32_t)));
  return VK_SUCCESS;
}

template <typename Record, typename Handle>
void destroy(VkDevice, Handle handle, const VkAllocationCallbacks*) {
  delete reinterpret_cast<Record*>(handle);
}

/// Of all that decides the machine code.
std::string hashOf(const VkPipelineShaderStageCreateInfo& stage) {
  const auto& spirv = *reinterpret_cast<const Module*>(stage.module);
  std::string key(reinterpret_cast<const char*>(spirv.data()), spirv.size() * sizeof(uint32_t));
  key += std::to_string(stage.flags);
  if (const auto* constants = stage.pSpecializationInfo) {
    key.append(static_cast<const char*>(constants->pData), constants->dataSize);
  }
  using Pin = VkPipelineShaderStageRequiredSubgroupSizeCreateInfo;
  if (const auto* pin = static_cast<const Pin*>(stage.pNext)) {
    key += std::to_string(pin->requiredSubgroupSize);
  }
  return (std::ostringstream() << std::hex << std::hash<std::string>()(key)).str();
}

/// Vulkan's two calls for a list: one for its length, and one for its items.
template <typename Item, typename Get>
std::vector<Item> listOf(Get get, VkDevice device, const VkPipelineExecutableInfoKHR& executable,
                         VkStructureType type) {
  uint32_t count = 0;
  get(device, &executable, &count, nullptr);
  std::vector<Item> items(count, Item{type});
  get(device, &executable, &count, items.data());
  return items;
}

void describe(VkDevice device, VkPipeline pipeline, std::ostream& out) {
  const VkPipelineExecutableInfoKHR executable = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                                  nullptr, pipeline, 0};
  out << "#### statistics\n";
  for (const auto& statistic : listOf<VkPipelineExecutableStatisticKHR>(
           VKC_NEXT(device, vkGetPipelineExecutableStatisticsKHR), device, executable,
           VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR)) {
    out << statistic.name << '=';
    if (statistic.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_FLOAT64_KHR) {
      out << statistic.value.f64 << '\n';
    } else {
      out << static_cast<uint32_t>(statistic.value.u64) << '\n';
    }
  }

  const auto getTexts = VKC_NEXT(device, vkGetPipelineExecutableInternalRepresentationsKHR);
  auto forms = listOf<VkPipelineExecutableInternalRepresentationKHR>(
      getTexts, device, executable,
      VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR);
  std::vector<std::string> texts(forms.size());
  for (size_t i = 0; i < forms.size(); ++i) {
    texts[i].resize(forms[i].dataSize);
    forms[i].pData = texts[i].data();
  }
  uint32_t count = forms.size();
  getTexts(device, &executable, &count, forms.data());
  for (size_t i = 0; i < forms.size(); ++i) {
    out << "#### " << forms[i].name << '\n' << texts[i].c_str() << '\n';
  }
}

VkResult compile(VkDevice device, VkComputePipelineCreateInfo info,
                 const std::filesystem::path& file) {
  const auto& spirv = *reinterpret_cast<const Module*>(info.stage.module);
  const VkShaderModuleCreateInfo moduleInfo = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr,
                                               0, spirv.size() * sizeof(uint32_t), spirv.data()};
  const std::string evidence = logPath() + "." + file.filename().string();
  std::ofstream(evidence, std::ios::binary)
      .write(reinterpret_cast<const char*>(spirv.data()), static_cast<long>(moduleInfo.codeSize));
  VkResult result =
      VKC_NEXT(device, vkCreateShaderModule)(device, &moduleInfo, nullptr, &info.stage.module);
  if (result != VK_SUCCESS) return result;
  info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
  VkPipeline pipeline = VK_NULL_HANDLE;
  result = VKC_NEXT(device, vkCreateComputePipelines)(device, VK_NULL_HANDLE, 1, &info, nullptr,
                                                      &pipeline);
  VKC_NEXT(device, vkDestroyShaderModule)(device, info.stage.module, nullptr);
  if (result != VK_SUCCESS) return result;

  // Other threads and processes share the cache, and must see a file whole or not at all.
  const std::string draft = file.string() + "." + std::to_string(gettid());
  std::ofstream out(draft);
  describe(device, pipeline, out);
  out.close();
  VKC_NEXT(device, vkDestroyPipeline)(device, pipeline, nullptr);
  if (!out) return VK_ERROR_UNKNOWN;
  std::filesystem::rename(draft, file);
  std::filesystem::remove(evidence);
  return VK_SUCCESS;
}

VkResult createPipelines(VkDevice device, VkPipelineCache, uint32_t count,
                         const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks*,
                         VkPipeline* pipelines) {
  std::fill_n(pipelines, count, VK_NULL_HANDLE);
  for (uint32_t i = 0; i < count; ++i) {
    const std::string hash = hashOf(infos[i].stage);
    const auto file = std::filesystem::path(std::getenv("VKC_CAPTURE_CACHE")) / hash;
    const VkResult result = exists(file) ? VK_SUCCESS : compile(device, infos[i], file);
    if (result != VK_SUCCESS) return result;
    pipelines[i] = reinterpret_cast<VkPipeline>(new Pipeline(hash));
  }
  return VK_SUCCESS;
}

void bindPipeline(VkCommandBuffer commands, VkPipelineBindPoint, VkPipeline pipeline) {
  recordings[commands].pipeline = reinterpret_cast<const Pipeline*>(pipeline);
}

void pushConstants(VkCommandBuffer commands, VkPipelineLayout, VkShaderStageFlags, uint32_t offset,
                   uint32_t size, const void* values) {
  std::vector<uint32_t>& words = recordings[commands].pushConstants;
  words.resize(std::max(words.size(), (offset + size) / sizeof(uint32_t)));
  std::memcpy(&words[offset / sizeof(uint32_t)], values, size);
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  const Recording& recording = recordings[commands];
  std::ofstream log(logPath(), std::ios::app);
  log << *recording.pipeline << ' ' << x << ' ' << y << ' ' << z;
  for (const uint32_t word : recording.pushConstants) log << ' ' << word;
  log << '\n';
}

/// Its workgroups are not known yet.
void dispatchIndirect(VkCommandBuffer commands, VkBuffer, VkDeviceSize) {
  dispatch(commands, 0, 0, 0);
}

}  // namespace

namespace vkc::layer {

Hooks hooks() {
  return {
      {"vkCreateShaderModule", hook(createModule)},
      {"vkDestroyShaderModule", hook(destroy<Module, VkShaderModule>)},
      {"vkCreateComputePipelines", hook(createPipelines)},
      {"vkDestroyPipeline", hook(destroy<Pipeline, VkPipeline>)},
      {"vkCmdBindPipeline", hook(bindPipeline)},
      {"vkCmdPushConstants", hook(pushConstants)},
      {"vkCmdDispatch", hook(dispatch)},
      {"vkCmdDispatchIndirect", hook(dispatchIndirect)},
  };
}

std::vector<const char*> deviceExtensions() {
  return {VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME};
}

}  // namespace vkc::layer
