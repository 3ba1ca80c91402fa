// One method of one bundle, loaded for a command.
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
  /// The most GPU time for one submission; 0 for no limit.
  uint32_t budgetMs = 0;
  /// For the model's random numbers.
  std::optional<uint64_t> seed;
};

class Session {
 public:
  /// Inputs that are not given are an error, unless `inventInputs` is set.
  Status open(const SessionOptions& options, bool inventInputs);
  /// The first two steps of `open`, for a command that chooses its own methods.
  Status openBundle(const SessionOptions& options);
  Status loadModel(const SessionOptions& options);
  /// From the inputs in host memory to the outputs in host memory.
  Status run();

  Status checkWeights() const { return bundle_.checkWeights(); }

  const runtime::Context& context() const { return context_; }
  const runtime::Bundle& bundle() const { return bundle_; }
  const runtime::Model& model() const { return model_; }
  vkc_method* method() const { return method_; }
  const std::vector<HostTensor>& outputs() const { return outputs_; }
  double contextMs() const { return contextMs_; }
  /// Opening the bundle and loading it.
  double loadMs() const { return loadMs_; }

 private:
  runtime::Context context_;
  runtime::Bundle bundle_;
  runtime::Model model_;
  vkc_method* method_ = nullptr;
  std::vector<std::optional<HostTensor>> inputs_;
  std::vector<HostTensor> outputs_;
  double contextMs_ = 0;
  double loadMs_ = 0;
};

/// Runs once, and writes the outputs into `directory`.
Status runToFiles(const SessionOptions& options, const std::string& directory);

/// A monotonic clock.
double nowMs();

}  // namespace vkc::lite
