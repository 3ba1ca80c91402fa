#include "runtime-lite/tools/session.h"

#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>

#include "schema/bundle_generated.h"

namespace vkc::lite {
namespace {

const char* orNull(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

void printWarning(void*, vkc_log_level level, const char* message) {
  if (level == VKC_LOG_WARNING) std::fprintf(stderr, "warning: %s\n", message);
}

/// Appends the low bytes of `value`, which on a little-endian machine narrows an integer.
template <typename T>
void append(HostTensor& tensor, T value) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&value);
  tensor.bytes.insert(tensor.bytes.end(), bytes, bytes + elementBytes(tensor.dtype));
}

/// Noise between -1 and 1 for floating types. Others get ones, which suit both masks and indices.
HostTensor inventInput(const vkc_tensor_info& input, uint32_t seed) {
  HostTensor tensor = {input.dtype, {input.shape, input.shape + input.rank}};
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> noise(-1, 1);
  // Any sign and digits, with an exponent from -4 to -1.
  const auto half = [&] { return static_cast<uint16_t>((random() & 0x8fff) + 0x2c00); };
  for (size_t i = 0; i < input.element_count; ++i) {
    switch (input.dtype) {
      case VKC_DTYPE_FLOAT16:
        append(tensor, half());
        break;
      case VKC_DTYPE_FLOAT32:
        append(tensor, noise(random));
        break;
      case VKC_DTYPE_FLOAT64:
        append<double>(tensor, noise(random));
        break;
      default:
        append<int64_t>(tensor, 1);
    }
  }
  return tensor;
}

/// Gives each element of input `index` that decides a size, such as a position, its least value.
void setSymbols(const vkc_bundle* bundle, const vkc_method* method, uint32_t index,
                HostTensor& tensor) {
  const size_t width = elementBytes(tensor.dtype);
  for (const vkb::Method* each : *vkb::GetBundle(vkc_bundle_metadata(bundle, nullptr))->methods()) {
    if (each->name()->str() != vkc_method_name(method)) continue;
    for (const vkb::Symbol* symbol : *each->symbols()) {
      const int64_t least = symbol->min();
      if (symbol->from_data() && symbol->input() == index &&
          symbol->position() < tensor.bytes.size() / width) {
        std::memcpy(&tensor.bytes[symbol->position() * width], &least, width);
      }
    }
  }
}

}  // namespace

Status Session::openBundle(const SessionOptions& options) {
  const double start = nowMs();
  VKC_OR_RETURN(bundle_.openFile(options.bundle));
  loadMs_ = nowMs() - start;
  return VKC_OK;
}

Status Session::loadModel(const SessionOptions& options) {
  const double opened = nowMs();
  vkc_context_options contextOptions = vkc_context_options_default();
  contextOptions.device = orNull(options.device);
  contextOptions.log = printWarning;
  contextOptions.pipeline_statistics = options.statistics;
  VKC_OR_RETURN(context_.create(&contextOptions));
  contextMs_ = nowMs() - opened;

  vkc_model_options modelOptions = vkc_model_options_default();
  modelOptions.pipeline_cache_path = orNull(options.pipelineCache);
  modelOptions.poll = options.poll;
  modelOptions.submission_budget_ns = options.budgetMs * uint64_t{1'000'000};
  VKC_OR_RETURN(model_.load(context_, bundle_, &modelOptions));
  loadMs_ += nowMs() - opened - contextMs_;
  if (options.seed) {
    if (!vkb::GetBundle(vkc_bundle_metadata(bundle_.get(), nullptr))
             ->programs()
             ->Get(0)
             ->generator()) {
      std::fputs("warning: --seed changes nothing, as the model draws no random numbers\n", stderr);
    }
    VKC_OR_RETURN(model_.seed(*options.seed));
  }
  return VKC_OK;
}

Status Session::open(const SessionOptions& options, bool inventInputs) {
  VKC_OR_RETURN(openBundle(options));
  VKC_OR_RETURN(loadModel(options));
  VKC_OR_RETURN(vkc_model_find_method(model_.get(), orNull(options.method), &method_));
  std::vector<InputSlot> slots;
  for (uint32_t i = 0; i < vkc_method_input_count(method_); ++i) {
    const vkc_tensor_info& input = *vkc_method_input(method_, i);
    slots.push_back({input.name, input.dtype, input.alias ? input.alias : ""});
  }
  VKC_OR_RETURN(readInputs(options.inputs, slots, /*all=*/!inventInputs, inputs_));
  for (uint32_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i]) continue;
    inputs_[i] = inventInput(*vkc_method_input(method_, i), i);
    setSymbols(bundle_.get(), method_, i, *inputs_[i]);
  }
  outputs_.resize(vkc_method_output_count(method_));
  return VKC_OK;
}

Status Session::run() {
  for (uint32_t i = 0; i < inputs_.size(); ++i) {
    const HostTensor& input = *inputs_[i];
    VKC_OR_RETURN(vkc_method_set_input_shape(method_, i, input.shape.data(), input.shape.size()));
    VKC_OR_RETURN(
        vkc_method_set_input(method_, i, input.dtype, input.bytes.data(), input.bytes.size()));
  }
  VKC_OR_RETURN(vkc_method_run(method_));
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    const vkc_tensor_info& info = *vkc_method_output(method_, i);
    HostTensor& output = outputs_[i];
    output.dtype = info.dtype;
    output.shape.assign(info.shape, info.shape + info.rank);
    output.bytes.resize(info.byte_size);
    VKC_OR_RETURN(vkc_method_get_output(method_, i, output.bytes.data(), output.bytes.size()));
  }
  return VKC_OK;
}

Status runToFiles(const SessionOptions& options, const std::string& directory) {
  Session session;
  VKC_OR_RETURN(session.open(options, /*inventInputs=*/false));
  // A single run can afford to be sure of its weights.
  VKC_OR_RETURN(session.checkWeights());
  VKC_OR_RETURN(session.run());
  return writeOutputs(directory, session.outputs());
}

double nowMs() {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  return Milliseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace vkc::lite
