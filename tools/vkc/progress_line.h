// One line on a terminal that says how far a long command has got.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "llvm/ADT/StringRef.h"

namespace vkc {

/// Shows nothing for the first second, or if stderr is not a terminal, and leaves nothing behind.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine();

  /// `total` is 0 if it is not known. Several threads may call it at once.
  void update(llvm::StringRef step, uint64_t done, uint64_t total);

 private:
  void tick();
  void show(const std::string& text);

  std::mutex mutex_;
  std::condition_variable finishing_;
  bool finished_ = false;
  std::string status_;
  size_t shownWidth_ = 0;
  std::thread ticker_;
};

}  // namespace vkc
