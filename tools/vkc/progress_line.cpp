#include "tools/vkc/progress_line.h"

#include <chrono>

#include "compiler/support/error.h"
#include "llvm/Support/Format.h"

namespace vkc {

ProgressLine::ProgressLine() {
  if (llvm::errs().is_displayed()) ticker_ = std::thread([this] { tick(); });
}

ProgressLine::~ProgressLine() {
  if (!ticker_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  finishing_.notify_one();
  ticker_.join();
}

void ProgressLine::update(llvm::StringRef step, uint64_t done, uint64_t total) {
  const std::lock_guard lock(mutex_);
  status_ = total == 0 ? step.str() : concat(step, ", ", 100 * done / total, "%");
}

void ProgressLine::tick() {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  for (auto wait = 1000ms; !finishing_.wait_for(lock, wait, [&] { return finished_; });
       wait = 200ms) {
    show(concat("vkc: ", status_, " (", (std::chrono::steady_clock::now() - start) / 1s, " s)"));
  }
  if (shownWidth_ > 0) show("");
}

void ProgressLine::show(const std::string& text) {
  llvm::errs() << concat(llvm::left_justify(text, shownWidth_), "\r");
  shownWidth_ = text.size();
}

}  // namespace vkc
