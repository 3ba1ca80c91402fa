#include "runtime-lite/tools/session.h"

#include <chrono>
#include <cstdio>

#include "runtime-lite/src/convert.h"
#include "runtime-lite/src/model.h"

namespace vkc::lite {
namespace {

const char* orNull(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

void printWarning(void*, vkc_log_level level, const char* message) {
  if (level == VKC_LOG_WARNING) std::fprintf(stderr, "warning: %s\n", message);
}

/// Noise for floating types. Others get ones, which suit both masks and indices.
HostTensor inventInput(const Method& method, uint32_t index) {
  const vkc_tensor_info& input = method.shapes().inputs()[index];
  HostTensor tensor = {input.dtype, {input.shape, input.shape + input.rank}};
  tensor.bytes.resize(input.byte_size);
  if (isFloating(input.dtype)) {
    std::vector<float> values(input.element_count);
    uint32_t state = index;
    for (float& value : values) {
      state = state * 1664525 + 1013904223;
      value = static_cast<float>(state >> 8) * 0x1p-23F - 1;
    }
    fromGpu(input.dtype, values.data(), tensor.bytes.data(), values.size());
  } else {
    std::vector<int32_t> values(input.element_count, 1);
    for (const vkb::Symbol* symbol : *method.signature().symbols()) {
      if (symbol->from_data() && symbol->input() == index)
        values[symbol->position()] = symbol->min();
    }
    fromGpu(input.dtype, values.data(), tensor.bytes.data(), values.size());
  }
  return tensor;
}

}  // namespace

Session::~Session() {
  vkc_model_destroy(model_);
  vkc_bundle_close(bundle_);
  vkc_context_destroy(context_);
}

vkc_status Session::load(const SessionOptions& options) {
  const double start = nowMs();
  VKC_TRY(vkc_bundle_open_file(options.bundle.c_str(), &bundle_));

  const double opened = nowMs();
  vkc_context_options contextOptions = vkc_context_options_default();
  contextOptions.device = orNull(options.device);
  contextOptions.log = printWarning;
  auto* context = new Context;
  context_ = context;
  VKC_TRY(context->create({}, contextOptions, options.statistics ? kPipelineStatistics : 0));
  contextMs_ = nowMs() - opened;

  vkc_model_options modelOptions = vkc_model_options_default();
  modelOptions.pipeline_cache_path = orNull(options.pipelineCache);
  modelOptions.poll = options.poll;
  VKC_TRY(vkc_model_load(context_, bundle_, &modelOptions, &model_));
  loadMs_ = nowMs() - start - contextMs_;
  return vkc_model_find_method(model_, orNull(options.method), &method_);
}

vkc_status Session::open(const SessionOptions& options, bool inventInputs) {
  VKC_TRY(load(options));
  const auto& method = *static_cast<Method*>(method_);
  std::vector<InputSlot> slots;
  for (const vkc_tensor_info& input : method.shapes().inputs()) {
    slots.push_back({input.name, input.dtype});
  }
  VKC_TRY(readInputs(options.inputs, slots, /*all=*/!inventInputs, inputs_));
  for (uint32_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i]) inputs_[i] = inventInput(method, i);
  }
  outputs_.resize(vkc_method_output_count(method_));
  return VKC_OK;
}

vkc_status Session::run() {
  for (uint32_t i = 0; i < inputs_.size(); ++i) {
    const HostTensor& input = *inputs_[i];
    VKC_TRY(vkc_method_set_input_shape(method_, i, input.shape.data(), input.shape.size()));
    VKC_TRY(vkc_method_set_input(method_, i, input.dtype, input.bytes.data(), input.bytes.size()));
  }
  VKC_TRY(vkc_method_run(method_));
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    const vkc_tensor_info& info = *vkc_method_output(method_, i);
    HostTensor& output = outputs_[i];
    output.dtype = info.dtype;
    output.shape.assign(info.shape, info.shape + info.rank);
    output.bytes.resize(info.byte_size);
    VKC_TRY(vkc_method_get_output(method_, i, output.bytes.data(), output.bytes.size()));
  }
  return VKC_OK;
}

vkc_status runToFiles(const SessionOptions& options, const std::string& directory) {
  Session session;
  VKC_TRY(session.open(options, /*inventInputs=*/false));
  // A single run can afford to be sure of its weights.
  VKC_TRY(session.checkWeights());
  VKC_TRY(session.run());
  return writeOutputs(directory, session.outputs());
}

double nowMs() {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  return Milliseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace vkc::lite
