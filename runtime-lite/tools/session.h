// One method of one bundle, loaded for a command. A failure's message is in vkc_last_error().
#pragma once

#include "runtime-lite/tools/inputs.h"

namespace vkc::lite {

struct SessionOptions {
  std::string bundle;
  /// These three may be empty, for the default.
  std::string device;
  std::string method;
  std::string pipelineCache;
  /// As for readInputs.
  std::vector<std::string> inputs;
  bool poll = false;
  /// Ask the driver for its pipelines' statistics.
  bool statistics = false;
};

class Session {
 public:
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// Inputs that are not given are an error, unless `inventInputs` is set.
  [[nodiscard]] vkc_status open(const SessionOptions& options, bool inventInputs);
  /// From the inputs in host memory to the outputs in host memory.
  [[nodiscard]] vkc_status run();

  [[nodiscard]] vkc_status checkWeights() const { return vkc_bundle_check_weights(bundle_); }

  vkc_method* method() const { return method_; }
  const std::vector<HostTensor>& outputs() const { return outputs_; }
  double contextMs() const { return contextMs_; }
  /// Opening the bundle and loading it.
  double loadMs() const { return loadMs_; }

 private:
  vkc_status load(const SessionOptions& options);

  vkc_context* context_ = nullptr;
  vkc_bundle* bundle_ = nullptr;
  vkc_model* model_ = nullptr;
  vkc_method* method_ = nullptr;
  std::vector<std::optional<HostTensor>> inputs_;
  std::vector<HostTensor> outputs_;
  double contextMs_ = 0;
  double loadMs_ = 0;
};

/// Runs once, and writes the outputs into `directory`.
[[nodiscard]] vkc_status runToFiles(const SessionOptions& options, const std::string& directory);

/// A monotonic clock.
double nowMs();

}  // namespace vkc::lite
