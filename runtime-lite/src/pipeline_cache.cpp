#include "runtime-lite/src/pipeline_cache.h"

#include <cstdio>
#include <cstring>

#include "runtime-lite/src/crc32.h"
#include "runtime-lite/src/platform.h"

namespace vkc::lite {
namespace {

constexpr uint64_t kMaxCacheBytes = 1 << 30;

}  // namespace

PipelineCache::PipelineCache(const Context& context, const char* path, uint32_t bundleChecksum,
                             uint32_t program)
    : context_(context), path_(path) {
  const VkPhysicalDeviceProperties& device = context.capabilities.properties;
  identity_ = {"VKCPC01",
               sizeof(void*),
               device.vendorID,
               device.deviceID,
               device.driverVersion,
               {},
               context.capabilities.features,
               bundleChecksum,
               program};
  std::memcpy(identity_.uuid, device.pipelineCacheUUID, VK_UUID_SIZE);
  if (!path || asidePath_.allocate(std::strlen(path) + sizeof ".loading") != VKC_OK) return;
  std::snprintf(asidePath_.data(), asidePath_.size(), "%s.loading", path);

  Array<uint8_t> data;
  VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
  if (const vkc_status status = read(data); status == VKC_OK) {
    upToDate_ = true;
    setAside_ = renameFile(path, asidePath_.data());
    info.initialDataSize = data.size();
    info.pInitialData = data.data();
  } else {
    report(status == VKC_ERROR_IO ? VKC_LOG_INFO : VKC_LOG_WARNING, "not used");
  }
  if (context.make(context.vk.vkCreatePipelineCache, info, cache_, "create it") != VKC_OK) {
    report(VKC_LOG_WARNING, "not used");
  }
}

PipelineCache::~PipelineCache() {
  if (cache_) context_.vk.vkDestroyPipelineCache(context_.device, cache_, nullptr);
  // It is still aside after a crash, or after a load that it may have made fail.
  if (asidePath_.size() > 0) removeFile(asidePath_.data());
}

bool PipelineCache::restore() {
  return upToDate_ && (!setAside_ || renameFile(asidePath_.data(), path_));
}

void PipelineCache::save() {
  if (!cache_ || restore()) return;
  if (write() != VKC_OK) report(VKC_LOG_WARNING, "not saved");
}

vkc_status PipelineCache::read(Array<uint8_t>& data) const {
  File file;
  VKC_TRY(file.open(path_));
  Header header;
  if (file.size() <= sizeof header || file.size() > kMaxCacheBytes) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "it is damaged");
  }
  VKC_TRY(file.read(0, &header, sizeof header));
  if (std::memcmp(&header.identity, &identity_, sizeof identity_) != 0) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "it is for another bundle, program or driver");
  }
  VKC_TRY(data.allocate(file.size() - sizeof header));
  VKC_TRY(file.read(sizeof header, data.data(), data.size()));
  if (crc32(data.data(), data.size()) != header.dataChecksum) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "it is damaged");
  }
  return VKC_OK;
}

vkc_status PipelineCache::write() const {
  const auto getData = context_.vk.vkGetPipelineCacheData;
  size_t size = 0;
  VKC_TRY(check(getData(context_.device, cache_, &size, nullptr), "get its data"));
  Array<uint8_t> contents;
  VKC_TRY(contents.allocate(sizeof(Header) + size));
  uint8_t* data = contents.data() + sizeof(Header);
  VKC_TRY(check(getData(context_.device, cache_, &size, data), "get its data"));
  const Header header = {identity_, crc32(data, size)};
  std::memcpy(contents.data(), &header, sizeof header);
  return replaceFile(path_, contents.data(), sizeof header + size);
}

void PipelineCache::report(vkc_log_level level, const char* outcome) const {
  context_.log(level, Text().append("pipeline cache %s %s: %s", path_, outcome, lastError()));
}

}  // namespace vkc::lite
