#include "compiler/bundle/shader_cache.h"

#include <algorithm>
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
  spirv::Words words = preserveNan ? spirv::withNanPreserved(shader.words) : shader.words;
  // Different texts can give the same module. If their unused descriptors differ, each needs its
  // own bytes, since the runtime refuses shaders that overlap; a word of the header sets them
  // apart.
  constexpr size_t kGeneratorWord = 2;
  for (;; ++words[kGeneratorWord]) {
    const BlobId blob =
        contents_.data.add({reinterpret_cast<const uint8_t*>(words.data()), words.size() * 4});
    const auto [known, isNew] = indices_.try_emplace(blob, contents_.shaders.size());
    if (isNew)
      contents_.shaders.push_back({blob, shader.descriptors, shader.needs.workgroupSize[0]});
    const auto isSame = [](const spirv::Descriptor& a, const spirv::Descriptor& b) {
      return a.type == b.type && a.writable == b.writable;
    };
    if (std::ranges::equal(contents_.shaders[known->second].descriptors, shader.descriptors,
                           isSame)) {
      return *(index = known->second);
    }
  }
}

}  // namespace vkc::bundle
