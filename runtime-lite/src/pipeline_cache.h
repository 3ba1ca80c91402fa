// A driver's compiled pipelines, kept in a file from one load to the next.
//
// Drivers have crashed on data that was damaged or another driver's, so none sees any until our own
// header vouches for it. A fault here costs only time, so it is logged and never fails a load.
#pragma once

#include "runtime-lite/src/context.h"

namespace vkc::lite {

class PipelineCache {
 public:
  /// With a null `path` there is no cache.
  PipelineCache(const Context& context, const char* path, uint32_t bundleChecksum,
                uint32_t program);
  PipelineCache(const PipelineCache&) = delete;
  PipelineCache& operator=(const PipelineCache&) = delete;
  ~PipelineCache();

  /// May be null.
  VkPipelineCache handle() const { return cache_; }
  /// Writes the file, unless it already held these pipelines.
  void save();
  /// Puts the file back as it was, since the load did not end for any fault of its. Gives whether
  /// it holds these pipelines.
  bool restore();

 private:
  /// Whose pipelines these are. It has no padding, and is compared as bytes.
  struct Identity {
    char magic[8];
    uint32_t pointerBytes;
    uint32_t vendorId;
    uint32_t deviceId;
    uint32_t driverVersion;
    uint8_t uuid[VK_UUID_SIZE];
    uint32_t features;
    uint32_t bundleChecksum;
    uint32_t program;
  };
  struct Header {
    Identity identity;
    uint32_t dataChecksum;
  };

  vkc_status read(Array<uint8_t>& data) const;
  vkc_status write() const;
  void report(vkc_log_level level, const char* outcome) const;

  const Context& context_;
  const char* path_;
  Identity identity_;
  /// The file's name while the driver works from it. A crash leaves it there, out of the way.
  Array<char> asidePath_;
  bool setAside_ = false;
  bool upToDate_ = false;
  VkPipelineCache cache_ = VK_NULL_HANDLE;
};

}  // namespace vkc::lite
