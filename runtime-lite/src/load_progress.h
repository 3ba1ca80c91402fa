// Tells the app how far a load has come, and hears whether to go on.
#pragma once

#include <algorithm>

#include "runtime-lite/src/status.h"

namespace vkc::lite {

/// Only the thread that called vkc_model_load may use it.
class LoadProgress {
 public:
  enum Part { kWeights, kPipelines, kSelfTest };

  explicit LoadProgress(const vkc_model_options& options)
      : report_(options.progress), userData_(options.progress_user_data) {}

  /// Fails with VKC_ERROR_CANCELLED if the app says to stop.
  [[nodiscard]] vkc_status reach(Part part, uint64_t done, uint64_t total) {
    if (!report_) return VKC_OK;
    // A program that gives way to the next does not take the fraction back.
    done_[part] = std::max(done_[part], static_cast<float>(done) / static_cast<float>(total));
    // In tenths, which add up exactly. They are a guess: a first start is mostly compiling.
    const float tenths = 3 * done_[kWeights] + 6 * done_[kPipelines] + done_[kSelfTest];
    if (report_(userData_, tenths / 10)) return VKC_OK;
    return fail(VKC_ERROR_CANCELLED, "the load was cancelled");
  }

 private:
  bool (*report_)(void*, float);
  void* userData_;
  float done_[3] = {};
};

}  // namespace vkc::lite
