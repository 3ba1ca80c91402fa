#include "runtime-lite/chat/tokenizer.h"

#include "runtime-lite/chat/encode.h"

namespace vkc::chat {
namespace {

constexpr const char* kKey = "vkc.chat";
constexpr uint32_t kVersion = 1;
constexpr size_t kMinBytes = 16;
constexpr size_t kMaxBytes = 1 << 30;

}  // namespace

vkc_status Tokenizer::open(const vkc_bundle* bundle) {
  size_t size = 0;
  if (vkc_bundle_read_metadata(bundle, kKey, nullptr, 0, &size) != VKC_OK) {
    return fail(VKC_ERROR_INVALID_BUNDLE,
                "the bundle has no tokenizer; export its model with `python -m vkc export --chat`");
  }
  VKC_CHAT_TRY(bytes_.resize(size));
  VKC_CHAT_TRY(fromRuntime(vkc_bundle_read_metadata(bundle, kKey, bytes_.begin(), size, nullptr)));
  return check();
}

vkc_status Tokenizer::open(const void* data, size_t size) {
  VKC_CHAT_TRY(bytes_.append(static_cast<const uint8_t*>(data), size));
  return check();
}

vkc_status Tokenizer::check() const {
  if (bytes_.size() < kMinBytes || bytes_.size() > kMaxBytes) return damagedTables();
  flatbuffers::Verifier verifier(bytes_.begin(), bytes_.size());
  if (!VerifyTablesBuffer(verifier)) return damagedTables();
  if (tables().version() > kVersion) {
    return fail(VKC_ERROR_INVALID_BUNDLE,
                "the tokenizer has format version %u, and this library reads up to %u; update it",
                tables().version(), kVersion);
  }
  return tables().steps()->size() <= kMaxSteps ? VKC_OK : damagedTables();
}

}  // namespace vkc::chat
