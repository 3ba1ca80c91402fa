#include "compiler/bundle/shader_cache.h"

#include <atomic>

#include "compiler/spirv/optimize.h"
#include "compiler/support/parallel.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::bundle {

ShaderCache::Entry& ShaderCache::intern(llvm::StringRef glsl) {
  const std::lock_guard lock(mutex_);
  const auto [found, isNew] = entries_.try_emplace(glsl);
  if (isNew) {
    found->second.glsl = found->first();
    pending_.push_back(&found->second);
  }
  return found->second;
}

void ShaderCache::compileAll(const Quirks& quirks, const Progress& progress) {
  // The longest go first, so that no thread is left with one at the end.
  llvm::sort(pending_,
             [](const Entry* a, const Entry* b) { return a->glsl.size() > b->glsl.size(); });
  std::atomic<uint64_t> done = 0;
  parallelFor(pending_.size(), [&](size_t i) {
    Entry& entry = *pending_[i];
    if (Expected<spirv::Shader> shader = spirv::compileShader(entry.glsl, quirks)) {
      entry.shader = std::move(*shader);
    } else {
      entry.error = toString(shader.takeError());
    }
    progress("compiling shaders", ++done, pending_.size());
  });
  pending_.clear();
}

uint32_t ShaderCache::store(Entry& entry, bool preserveNan) {
  std::optional<uint32_t>& index = entry.stored[preserveNan];
  if (index) return *index;
  const spirv::Shader& shader = *entry.shader;
  const spirv::Words words = preserveNan ? spirv::withNanPreserved(shader.words) : shader.words;
  const BlobId blob =
      contents_.data.add({reinterpret_cast<const uint8_t*>(words.data()), words.size() * 4});

  std::vector<uint32_t> key = {blob};
  for (const spirv::Descriptor& descriptor : shader.descriptors) {
    key.insert(key.end(), {descriptor.type, descriptor.writable});
  }
  const auto [known, isNew] = indices_.try_emplace(key, contents_.shaders.size());
  if (isNew) contents_.shaders.push_back({blob, shader.descriptors, shader.needs.workgroupSize[0]});
  return *(index = known->second);
}

}  // namespace vkc::bundle
