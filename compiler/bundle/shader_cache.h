// Compiles each distinct GLSL text once, for all the programs of a bundle.
#pragma once

#include <map>
#include <mutex>

#include "compiler/bundle/contents.h"
#include "compiler/spirv/shader.h"
#include "llvm/ADT/StringMap.h"

namespace vkc::bundle {

class ShaderCache {
 public:
  struct Entry {
    llvm::StringRef glsl;
    /// After compileAll, one of these is set.
    std::optional<spirv::Shader> shader;
    std::string error;
    /// Its index in the bundle, without and with NaN preserved.
    std::optional<uint32_t> stored[2];
  };

  explicit ShaderCache(Contents& contents) : contents_(contents) {}

  /// Several threads may call it at once.
  Entry& intern(llvm::StringRef glsl);
  /// Compiles, in parallel, the texts that are new. Each defines the quirks as macros, so it is
  /// never wanted with others.
  void compileAll(const Quirks& quirks, const Progress& progress);
  /// Puts a compiled shader into the bundle, and gives its index in Contents::shaders.
  uint32_t store(Entry& entry, bool preserveNan);

 private:
  Contents& contents_;
  std::mutex mutex_;
  llvm::StringMap<Entry> entries_;
  std::vector<Entry*> pending_;
  std::map<BlobId, uint32_t> indices_;
};

}  // namespace vkc::bundle
