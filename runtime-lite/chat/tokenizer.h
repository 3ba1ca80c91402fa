// The owner of a bundle's tables, which the app and its chats share.
#pragma once

#include <atomic>
#include <memory>

#include "runtime-lite/chat/list.h"
#include "runtime-lite/chat/tables.h"

struct vkc_tokenizer {};

namespace vkc::chat {

class Tokenizer : public vkc_tokenizer {
 public:
  struct Release {
    void operator()(Tokenizer* tokenizer) const {
      if (--tokenizer->owners_ == 0) delete tokenizer;
    }
  };
  using Reference = std::unique_ptr<Tokenizer, Release>;

  [[nodiscard]] vkc_status open(const vkc_bundle* bundle);
  [[nodiscard]] vkc_status open(const void* data, size_t size);

  Reference retain() {
    ++owners_;
    return Reference(this);
  }

  const Tables& tables() const { return *GetTables(bytes_.begin()); }

 private:
  vkc_status check() const;

  std::atomic<uint32_t> owners_{1};
  List<uint8_t> bytes_;
};

}  // namespace vkc::chat
